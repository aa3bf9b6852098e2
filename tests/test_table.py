"""`vsbench table`"""

import json
import re
import subprocess
from pathlib import Path

import pytest

import vsbench
from conftest import ROOT, find_program, get_values
from synthetic_scores import FLOORS, make_run_scores, make_scores
from vsbench.core.run_key import Origin
from vsbench.results.score_saving import save_scores

TASKS = [
    (dataset, protocol)
    for dataset in ("summe", "tvsum")
    for protocol in ("canonical", "augmented", "transfer")
]
SPECIAL_TEXT = r"=1+1 \input{x} 50% & $a_b$ #1 {~^ <b>|[c](d) *e*"


def save_synthetic_scores(methods, **options):
    save_scores(make_scores(methods, **options), Path("results"))


def write_file(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def get_rows_by_name(report):
    [table] = report.tables
    return {row[0].text: row[1:] for group in table.row_groups for row in group.cells}


def get_emphasis(**options):
    rows = get_rows_by_name(vsbench.table(metrics="f1", **options))
    actual = {name: "best" * cell.bold + "second" * cell.underline for name, [cell] in rows.items()}
    return {name: kind for name, kind in actual.items() if kind}


def typeset_article(stem, packages="booktabs"):
    """Compile the table `stem` in a two-column article. Return the text and the LaTeX log."""
    write_file(
        "paper.tex",
        rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}"
        rf"\input{{{stem}}}Text.\bibliographystyle{{plain}}\bibliography{{{stem}}}\end{{document}}",
    )
    latex = [find_program("pdflatex"), "-halt-on-error", "paper.tex"]
    for command in (latex, [find_program("bibtex"), "paper"], latex, latex):
        process = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, check=False
        )
        assert process.returncode == 0, process.stdout[-1500:].decode(errors="replace")
    text = subprocess.check_output(
        [find_program("pdftotext"), "-layout", "paper.pdf", "-"], text=True
    )
    return text, Path("paper.log").read_text(errors="replace")


@pytest.mark.parametrize("extra_arguments", [[], ["--intervals", "--marks"]])
def test_two_datasets_by_three_protocols_fit_a_two_column_page(cli, extra_arguments):
    for task in TASKS:
        save_synthetic_scores({"hybridhit-unet": 61.25, "vasnet": 58.5, "ridge": 41.0}, task=task)
    published = ["--published", "CSTA", "--published", "hybridhit-unet"]
    printed = cli("table", *published, *extra_arguments, "--format", "latex").out
    assert printed == Path("reports/table.tex").read_text()
    text, log = typeset_article("reports/table")
    assert "Overfull" not in log
    assert "undefined" not in log
    assert len(re.findall(r"61\.25\W+0\.11[23]", text)) == 6
    assert re.search(r"Canonical +Augmented +Transfer +Canonical +Augmented +Transfer", text)
    assert re.search(r"CSTA \[\d\]", text)
    assert "Jaewon Son" in text


def test_a_narrow_table_takes_one_column():
    save_synthetic_scores({"ridge [attention=true]": 60, "ridge": 55})
    report = vsbench.table(factors="attention", published="CSTA")
    assert r"\begin{table}" in vsbench.render(report, "latex")
    assert "Overfull" not in typeset_article("reports/table")[1]


def test_rows_and_columns_follow_the_argument_order():
    for task in TASKS:
        save_synthetic_scores({"a": 60, "b": 55, "c": 57}, task=task)
    report = vsbench.table(
        methods=["c", "a"], targets=["TVSum", "summe"], protocols=["transfer", "canonical"]
    )
    datasets, protocols = (
        [group.text for group in groups] for groups in report.tables[0].column_groups
    )
    assert (datasets, protocols) == (["TVSum", "SumMe"], ["Transfer", "Canonical"] * 2)
    assert list(get_rows_by_name(report)) == [
        "c",
        "a",
        "random",
        "constant",
        "position",
        "no-features",
    ]
    assert [cell.text for cell in get_rows_by_name(report)["c"]] == ["57.00", "0.070"] * 4


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        ({"a": 56, "b": 60, "c": 58}, {"b": "best", "c": "second"}),
        ({"a": 60, "b": 52.1}, {"a": "best"}),  # the second is above the floors only by chance
        ({"a": 52.1, "b": 51}, {}),
        ({"a": 49}, {}),
        ({"a": 60.001, "b": 60.002, "c": 58}, {"a": "best", "b": "best", "c": "second"}),
    ],
)
def test_only_runs_that_beat_the_floors_are_emphasized(methods, expected):
    save_synthetic_scores(methods)
    assert get_emphasis(published="all") == expected


def test_emphasis_ignores_omitted_rows_and_supplied_predictions():
    save_synthetic_scores({"a": 56, "b": 60, "c": 58})
    save_scores([make_run_scores("theirs", 70, Origin.SUPPLIED, sources="-")], Path("results"))
    assert get_emphasis(methods=["a", "c", "theirs"]) == {"c": "best", "a": "second"}
    assert "training is unknown" in vsbench.render(vsbench.table())


def test_a_missing_floor_disables_emphasis_and_adds_a_note(cli):
    save_synthetic_scores(
        {"a": 70}, floors={name: FLOORS[name] for name in FLOORS if name != "position"}
    )
    result = cli("table", "--format", "latex")
    assert "textbf" not in result.out
    assert "position was not scored" in result.out
    assert "references --save --convention pgl-sum" in result.err


def test_marks_and_intervals_are_optional():
    save_synthetic_scores({"a": 60, "b": 59.9, "c": 56, "d": 50})
    plain, full = (
        get_rows_by_name(vsbench.table(metrics="f1", marks=enabled, intervals=enabled))
        for enabled in (False, True)
    )
    assert {(cell.mark, cell.interval) for [cell] in plain.values()} == {("", "")}
    assert [full[name][0].mark for name in "abcd"] == ["†", "†", "*", ""]
    assert full["a"][0].interval == "0.47"  # t(19) = 2.093, over the root of 20


@pytest.mark.parametrize(
    "other", [{"splits": "1xb"}, {"selection": "test-peak"}, {"labels": "m"}, {"sources": "x-y"}]
)
def test_runs_of_different_signatures_never_share_a_column(cli, get_cli_error, other):
    save_synthetic_scores({"a": 60, "b": 58})
    save_synthetic_scores({"c": 70}, **other)
    assert f"differ in {next(iter(other))}" in get_cli_error(
        "table", "--method", "a", "--method", "c"
    )
    result = cli("table", "--format", "csv")
    assert set(result.table["method"]) == {"a", "b", *FLOORS}
    assert "other signatures are left out" in result.err


def test_options_select_among_several_signatures(get_cli_error):
    save_synthetic_scores({"a": 60})
    save_synthetic_scores({"a": 65}, selection="test-peak")
    assert get_rows_by_name(vsbench.table(methods="a"))["a"][0].value == pytest.approx(60)
    assert "on the test videos" in vsbench.render(vsbench.table(select="test-peak"), "latex")
    save_synthetic_scores({"a": 70}, splits="1xb")
    assert "--signature splits:1xa or splits:1xb" in get_cli_error("table", "--method", "a")
    chosen = vsbench.table(methods="a", signatures="splits:1xb")
    assert get_rows_by_name(chosen)["a"][0].value == pytest.approx(70)


def test_a_row_of_two_configs_must_be_explicit_and_gets_a_footnote(get_cli_error):
    save_synthetic_scores({"a [lr=1]": 60})
    save_synthetic_scores({"a [lr=2]": 55}, task=("summe", "canonical"), selection="last")
    assert "Name one in full" in get_cli_error("table", "--method", "a")
    file = write_file("t.toml", 'rows = [{ method = ["a [lr=1]", "a [lr=2]"], name = "Ours" }]')
    text = " ".join(vsbench.render(vsbench.table(file)).split())
    assert "a [lr=2] on SumMe canonical; a [lr=1] on TVSum canonical" in text
    assert "Last epoch (SumMe); epoch chosen on validation videos (TVSum)" in text
    save_synthetic_scores({"a": 57})
    assert [cell.text for cell in get_rows_by_name(vsbench.table(methods="a"))["a"]] == [
        "57.00",
        "0.070",
    ]


def test_an_ablation_has_check_marks_and_the_same_emphasis():
    configs = ["epochs=3", "epochs=3 vit=false", "epochs=3 fusion=true"]
    save_synthetic_scores(
        {f"net [{config}]": f1 for config, f1 in zip(configs, [58, 51, 60], strict=True)}
    )
    report = vsbench.table(methods="net", factors=["vit", "fusion"], metrics="f1")
    rows = report.tables[0].row_groups[0].cells
    assert [[cell.text for cell in row] for row in rows] == [
        ["net", "", "", "51.00"],
        ["net", "✓", "", "58.00"],
        ["net", "✓", "✓", "60.00"],
    ]
    assert [(row[3].bold, row[3].underline) for row in rows] == [(0, 0), (0, 1), (1, 0)]
    assert "In all rows: epochs=3." in vsbench.render(report, "latex")


def test_an_ablation_expands_only_the_configs_with_the_selected_signature():
    save_synthetic_scores({"net": 60, "net [depth=2]": 58})
    save_synthetic_scores({"net [depth=3]": 57, "net [depth=4]": 56}, splits="1xb")
    report = vsbench.table(methods="net", factors="depth", signatures="splits:1xb", metrics="f1")
    rows = report.tables[0].row_groups[0].cells
    assert [[cell.text for cell in row] for row in rows] == [
        ["net", "3", "57.00"],
        ["net", "4", "56.00"],
    ]


def test_stored_runs_provide_means_and_defaults_and_are_labelled_synthetic():
    options = {"demo": True, "targets": "summe", "folds": 2}
    scores = vsbench.run("ridge", **options)
    vsbench.run("ridge", overrides={"penalty": 1000}, **options)
    report = vsbench.table(methods=["ridge", "oracle"], factors="penalty", caption="Mine")
    assert report.tables[0].title == "SYNTHETIC DATA: Mine"
    assert [float(row[1].text) for row in report.tables[0].row_groups[0].cells] == [10, 1000]
    expected = get_values(vsbench.means(scores), "method", "metric")
    actual = get_values(report.data.query("config == ''"), "method", "metric")
    assert actual["ridge", "kendall"] == pytest.approx(expected["ridge", "kendall"])
    assert actual["oracle", "kendall"] == pytest.approx(1)
    assert Path("reports/demo-table.bib").exists()


def test_a_file_adds_names_groups_and_costs():
    rows = [("a2summ", "Others"), ("ridge", "Linear"), ("ridge-plus", "Others")]
    text = f"sources = '{ROOT / 'results'}'\ntargets = 'tvsum'\nprotocols = 'canonical'\n"
    text += "costs = 'params'\ndigits = { f1 = 1 }\nmetrics = 'kendall'\n"
    text += "".join(
        f"[[rows]]\nmethod='{method} [features=I3D]'\nname='{method.upper()}'\ngroup='{group}'\n"
        for method, group in rows
    )
    report = vsbench.table(write_file("t.toml", text), metrics="f1")
    groups = {
        group.title: [row[0].text for row in group.cells]
        for group in report.tables[0].row_groups[:2]
    }
    assert groups == {"Others": ["A2SUMM", "RIDGE-PLUS"], "Linear": ["RIDGE"]}
    *_, f1, params = get_rows_by_name(report)["RIDGE"]
    assert re.fullmatch(r"\d\d\.\d", f1.text)
    assert params.text == "1,025"  # a weight for each feature, and a bias


def test_published_values_are_grouped_by_budget_and_selection():
    save_synthetic_scores({"a": 60})
    csv_text = "Title\n\nMethod;Dataset;Metric;Value;Budget;Selection;Cite\n"
    csv_text += "X;TVSum;F1;70,50;20%;last;x26\nX;TVSum;τ;−0,3;;last;x26\nX;TVSum;F1;62;;last;x26\n"
    report = vsbench.table(published=["csta", write_file("mine.csv", csv_text)])
    groups = {
        group.title: [[cell.text + cell.mark for cell in row] for row in group.cells]
        for group in report.tables[0].row_groups[2:]
    }
    assert groups == {
        "Published: budget unknown, test-peak selection": [["CSTA", "–", "0.194a"]],
        "Published: 20% budget, last selection": [["X", "70.50‡", "-0.3"]],
        "Published: budget unknown, last selection": [["X", "62", "–"]],
    }
    assert re.findall(r"@\w+\{(.+),", Path("reports/table.bib").read_text()) == ["csta", "llmvs"]
    assert set(report.data.query("name in ('X', 'CSTA')")["origin"]) == {"published"}


def test_names_captions_and_keys_are_escaped_in_every_format(cli):
    key, quoted = r"k}\input{x}%", json.dumps(SPECIAL_TEXT)
    save_synthetic_scores({"a": 60})
    save_scores([make_run_scores(SPECIAL_TEXT, 55)], Path("results"))
    cell = '"' + SPECIAL_TEXT + '"'
    write_file(
        "p.csv", f"method,dataset,metric,value,definition,cite\n{cell},tvsum,f1,60,{cell},{key}"
    )
    file = write_file(
        "t.toml",
        f"caption = {quoted}\npublished = 'p.csv'\nfactors = {{ on = {quoted} }}\n"
        f"[[rows]]\nmethod = 'a'\nname = {quoted}\ngroup = {quoted}\nlevels = {{ on = {quoted} }}\n"
        f"cite = ['vasnet', '{key}']\n[[rows]]\nmethod = {quoted}\n",
    )
    expected_count = 8
    result = cli("table", file)
    assert result.out.count(SPECIAL_TEXT) == expected_count
    assert "printed as text" in result.err

    text, log = typeset_article("reports/table-t", "booktabs,graphicx")
    compact_text = "".join(text.split())
    assert compact_text.count(r"=1+1\input{x}50%&$a") == expected_count
    assert compact_text.count(f"[{key}]") == 2
    assert "undefined" not in log
    assert "Overfull" not in log

    markdown = cli("table", file, "--format", "markdown").out
    assert re.sub(r"\\(.)", r"\1", markdown).count(SPECIAL_TEXT) == expected_count
    assert "<b>" not in markdown
    assert len({len(re.findall(r"(?<!\\)\|", row)) for row in re.findall(r"\n\|.*", markdown)}) == 1

    record = json.loads(cli("table", file, "--format", "json").out)[0]
    assert (record["name"], record["cite"]) == (SPECIAL_TEXT, f"vasnet,{key}")
    assert cli("table", file, "--format", "csv").table["name"][0] == f"'{SPECIAL_TEXT}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "rigde"], "Did you mean 'ridge'"),
        (["ridge"], "--method ridge"),
        (["--metric", "spearman"], "has a score for spearman"),
        (["--metric", "fscore"], "Unknown metric"),
        (["--target", "summe"], "no finished runs for summe"),
        (["--target", "summe", "--target", "tvsum"], "has a finished run for summe"),
        (["--protocol", "canon"], "Did you mean 'canonical'"),
        (["--budget", "20%"], "budget of 0.2"),
        (["--published", "CTSA"], "Did you mean 'CSTA'"),
        (["--published", "none.csv"], "does not exist"),
        (["--factor", "vit"], "Unknown config key"),
        (["--cost", "flops"], "Did you mean 'gflops'"),
        (["--signature", "splits:9"], "No run has"),
        (["--method", "human"], "no human row"),
    ],
)
def test_a_bad_option_gets_a_message(get_cli_error, arguments, message):
    save_synthetic_scores({"ridge": 60})
    assert message in get_cli_error("table", *arguments)
    assert not Path("reports").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.toml", "captions = 'x'", "Unknown key 'captions'"),
        ("t.toml", "[[rows]]\nname = 'x'", "rows.1.method"),
        ("t.toml", "label = 'a}'", "a label has only"),
        ("t.toml", "methods = 'a'\nrows = [{ method = 'a' }]", "both methods and"),
        ("t.toml", "rows = [{ method = 'a', levels = { x = 1 } }]", "not a factor"),
        ("p.csv", "X,tvsum,f1,0.61", "line 2: give F1 in percent"),
        ("p.csv", "X,tvsum,kendall,20.1", "between -1 and 1"),
        ("p.csv", "X,tvsum,f1,nan", "in percent"),
        ("p.csv", "X,tvsum,f1,60\nX,tvsum,f1,61", "line 3: X already has another value"),
        ("p.csv", ",tvsum,f1,60", "method is empty"),
    ],
)
def test_a_bad_file_gets_a_message(get_cli_error, name, text, message):
    save_synthetic_scores({"a": 60})
    if name == "p.csv":
        arguments = ["--published", write_file(name, f"method,dataset,metric,value\n{text}")]
    else:
        arguments = [write_file(name, text)]
    assert message in get_cli_error("table", *arguments)
