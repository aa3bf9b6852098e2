"""Registers a command with typer, generating its options from their declarations."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

from vsbench.core.errors import InputError
from vsbench.options.declaration import DEFAULT_PANEL, OptionDeclaration, Options

type Keywords = Mapping[str, Any]
"""The declared options that the user typed, as the public functions accept them."""
type CommandFunction = Callable[..., None]

SINGLE_PATH_METAVARS = ("FILE", "DIR")  # if one were repeated, a path would be silently ignored
METHOD_HELP = "A method's name, file.py:Class or module:Class."
MethodsOption = Annotated[
    list[str] | None,
    Option(
        "--method", metavar="M", help=f"{METHOD_HELP} Can be repeated.", rich_help_panel="Method"
    ),
]


class PanelCommand(TyperCommand):
    """Groups `--help` by `rich_help_panel` in plain text, which avoids the slow import of rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], DEFAULT_PANEL: []}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            title = "Arguments" if is_argument else getattr(parameter, "rich_help_panel", None)
            if record := parameter.get_help_record(ctx):
                panels.setdefault(title or DEFAULT_PANEL, []).append(record)
        for title, records in panels.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.epilog}\n")  # not wrapped, so that it can be copied


def create_app(help_text: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def register_command(
    app: typer.Typer, name: str, options_class: type[Options], example: str
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that adds a function to `app` as the command `name`.

    The function's first parameter receives the options of `options_class` that the user typed. Its
    other parameters are ordinary typer parameters. `example` is a command line that `--help` shows.
    """
    declarations = options_class.get_declarations()

    def decorate(function: CommandFunction) -> CommandFunction:
        @wraps(function)
        def call_function(**arguments: object) -> None:
            keywords = {
                keyword: value
                for keyword, option in declarations.items()
                if (value := _get_explicit_value(option, arguments.pop(keyword))) is not None
            }
            function(keywords, **arguments)

        _, *parameters = inspect.signature(function).parameters.values()
        parameters += [_make_parameter(keyword, option) for keyword, option in declarations.items()]
        call_function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_function.__annotations__ = {item.name: item.annotation for item in parameters}
        return app.command(name, cls=PanelCommand, epilog=example)(call_function)

    return decorate


def _make_parameter(keyword: str, option: OptionDeclaration) -> inspect.Parameter:
    typer_option = Option(
        option.flag,
        metavar=option.metavar or None,
        help=f"{option.help} Can be repeated." if option.is_repeatable else option.help,
        show_default=False,
        rich_help_panel=option.panel,
    )
    value_type, default = (bool, option.default) if option.is_switch else (list[str] | None, None)
    annotation = Annotated[value_type, typer_option]  # type: ignore[valid-type]
    return inspect.Parameter(
        keyword, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _get_explicit_value(option: OptionDeclaration, value: object) -> object:
    """Return None if the user omitted `option`. If a single-valued one repeats, the last wins."""
    if not isinstance(value, list):
        return None if value == option.default else value
    if option.is_repeatable or not value:
        return value or None
    if option.metavar in SINGLE_PATH_METAVARS and len(set(value)) > 1:
        raise InputError(f"{option.flag} takes one path, but got {len(value)}.")
    return value[-1]
