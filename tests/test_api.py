"""The public functions' signatures, the option groups, docs/api.md and the command line agree."""

import ast
import dataclasses
import inspect
import pydoc
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import vsbench
from conftest import ROOT
from vsbench.cli import app
from vsbench.options.commands import RunOptions
from vsbench.reports.table_file import TableFile
from vsbench.studies.study_file import RunSettings

API_PAGE = ROOT / "docs/api.md"
PUBLIC_FUNCTIONS = {
    name: value for name in vsbench.__all__ if inspect.isfunction(value := getattr(vsbench, name))
}
COMMAND_FUNCTIONS = {
    name: function
    for name, function in PUBLIC_FUNCTIONS.items()
    if hasattr(function, "options_class")
}
# Omitting one of these options differs from passing its declared default, so it defaults to None.
CONTEXT_DEPENDENT_OPTIONS = {
    "study": set(RunSettings.model_fields),
    "reproduce": set(RunSettings.model_fields),
    "table": set(TableFile.model_fields),
    "score": {"select"},
    "compare": {"select", "protocol"},
}
# The annotation of a keyword parameter, by the type of its parsed field.
ARGUMENT_TYPES = {
    "Path": "PathArg",
    "tuple[Path, ...]": "OneOrMany[PathArg]",
    "tuple[str, ...]": "OneOrMany[str]",
    "tuple[int, ...]": "OneOrMany[int]",
    "tuple[object, ...]": "DatasetsArg",
    "Mapping[str, object]": "OverridesArg",
}
WIDER_TYPES = {"budget": "float | str", "splits": "PathArg", "published": "OneOrMany[PathArg]"}


def format_annotation(annotation):
    return re.sub(r"\b(\w+\.)+(?=\w)", "", inspect.formatannotation(annotation))


def list_commands(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from list_commands(command, (*prefix, name))
        else:
            yield " ".join((*prefix, name)), command


COMMANDS = dict(list_commands(typer.main.get_command(app)))


def test_no_public_function_hides_its_keywords():
    assert len(COMMAND_FUNCTIONS) == 24
    for name, function in PUBLIC_FUNCTIONS.items():
        for parameter in inspect.signature(function).parameters.values():
            assert parameter.kind is not parameter.VAR_KEYWORD, name


@pytest.mark.parametrize("name", COMMAND_FUNCTIONS)
def test_a_signature_has_each_declared_option_with_its_type_and_default(name):
    function = COMMAND_FUNCTIONS[name]
    parameters = inspect.signature(function).parameters
    declarations = function.options_class.get_declarations()
    field_types = {field.name: field.type for field in dataclasses.fields(function.options_class)}
    keyword_only = {key for key, item in parameters.items() if item.kind is item.KEYWORD_ONLY}
    assert keyword_only <= set(declarations) <= set(parameters)
    help_text = " ".join(pydoc.render_doc(function, renderer=pydoc.plaintext).split())
    for keyword, option in declarations.items():
        parameter = parameters[keyword]
        field_type = format_annotation(field_types[option.field_name]).removesuffix(" | None")
        expected_type = WIDER_TYPES.get(keyword) or ARGUMENT_TYPES.get(field_type, field_type)
        is_context_dependent = keyword in CONTEXT_DEPENDENT_OPTIONS.get(name, ())
        if is_context_dependent or option.is_repeatable or option.default is None:
            assert parameter.default is None, keyword
            expected_type += " | None"
        else:
            assert option.parse(parameter.default, option.flag) == option.default, keyword
        assert format_annotation(parameter.annotation) == expected_type, keyword
        assert f"{keyword} ({option.flag}): {option.help}" in help_text


def test_the_api_page_shows_each_signature():
    blocks = re.findall(r"^```text\n(.*?)\n```", API_PAGE.read_text(), re.MULTILINE | re.DOTALL)
    documented = {}
    for block in blocks:
        exec(f"def {block}: pass", {}, documented)
    assert sorted(documented) == sorted(PUBLIC_FUNCTIONS)
    for name, function in PUBLIC_FUNCTIONS.items():
        documented_parameters = inspect.signature(documented[name]).parameters.values()
        parameters = inspect.signature(function).parameters.values()
        for actual, expected in zip(documented_parameters, parameters, strict=True):
            assert (actual.name, actual.kind) == (expected.name, expected.kind), name
            assert actual.default in (expected.default, ...), (name, actual.name)


def test_the_api_page_shows_the_type_of_each_option():
    section = API_PAGE.read_text().partition("| Type |")[2].partition("\n\n")[0]
    documented = {
        (type_name.replace("\\|", "|"), keyword)
        for type_name, keywords in re.findall(
            r"^\| `(.+?)` \|.*\| (`.+`) \|$", section, re.MULTILINE
        )
        for keyword in re.findall(r"\w+", keywords)
    }
    assert documented == {
        (format_annotation(parameter.annotation).removesuffix(" | None"), keyword)
        for function in COMMAND_FUNCTIONS.values()
        for keyword, parameter in inspect.signature(function).parameters.items()
        if keyword in function.options_class.get_declarations()
    }


@pytest.mark.parametrize("name", COMMAND_FUNCTIONS)
def test_an_unknown_keyword_is_an_input_error(name):
    with pytest.raises(vsbench.InputError, match=f"^{name} has no option sedes. Its options are: "):
        COMMAND_FUNCTIONS[name](sedes=3)


def test_only_passed_options_are_explicit(monkeypatch):
    parsed_options = []

    def record_options(methods, options):
        parsed_options.append(options)
        return []

    monkeypatch.setattr("vsbench.api.run.plan_runs", record_options)
    vsbench.run(seeds=1, budget=None, force=False, dry_run=True)
    assert parsed_options == [RunOptions(frozenset({"seeds", "dry_run"}), dry_run=True)]


def test_type_checkers_see_every_public_name():
    module = ast.parse(Path(vsbench.__file__).read_text())
    [block] = [node for node in module.body if isinstance(node, ast.If)]
    imported = {}
    exec(compile(ast.Module(block.body, []), "<imports>", "exec"), {}, imported)
    assert imported == {name: getattr(vsbench, name) for name in vsbench.__all__}
    assert all(alias.asname == alias.name for node in block.body for alias in node.names)


def test_the_run_filters_work_in_each_command(get_cli_error):
    for protocol in ("canonical", "transfer"):
        vsbench.run("ridge", demo=True, targets="summe", protocol=protocol)
    assert set(vsbench.list_runs(protocol="transfer")["protocol"]) == {"transfer"}
    both = vsbench.list_runs(protocol=["canonical", "transfer"])
    assert set(both["protocol"]) == {"canonical", "transfer"}
    for function in (vsbench.leaderboard, vsbench.table):
        rows = function(protocols="transfer").data.query("method == 'ridge'")
        assert set(rows["protocol"]) == {"transfer"}
    for command in ("leaderboard", "table", "runs list", "timeline video_1"):
        assert "Did you mean 'transfer'" in get_cli_error(*command.split(), "--protocol", "transfr")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_each_option_once_and_a_valid_example(cli, monkeypatch, name):
    options_text, _, example = cli(*name.split(), "--help").out.partition("\nExample:\n")
    command = COMMANDS[name]
    flags = [item.opts[0] for item in command.params if item.param_type_name == "option"]
    listed_flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", options_text, re.MULTILINE)
    assert sorted(listed_flags) == sorted([*flags, "--help"])

    assert example.startswith(f"  vsbench {name} ")
    arguments = shlex.split(example)[1 + len(name.split()) :]
    values = command.make_context(name, arguments).params
    wrapper = inspect.getclosurevars(command.callback.__wrapped__).nonlocals
    for keyword, option in wrapper["declarations"].items():
        if not option.is_switch:
            for value in values[keyword] or ():
                option.parse(value, option.flag)


def test_help_groups_options_into_panels(cli):
    panels = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", cli("run", "-h").out, re.MULTILINE))
    expected_panels = {"--dataset": "Data", "--folds": "Protocol", "--force": "Execution"}
    for flag, title in expected_panels.items():
        assert f"\n  {flag} " in f"\n{panels[title]}"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "vsbench", *arguments]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = set(re.findall(r"\| +([\w.]+)$", import_log, re.MULTILINE))
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "rich", "torch", "vsbench.api"}
