"""The rows of `vsbench table`: the runs that they select, and their names."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import vsbench
from conftest import find_program
from synthetic_scores import make_run_scores, make_scores
from test_table import get_rows_by_name, save_synthetic_scores, typeset_article, write_file
from vsbench.core.run_key import OutdatedReason
from vsbench.results.run_names import build_unique_titles
from vsbench.results.run_search import find_runs_by_name
from vsbench.results.score_saving import save_scores


def extract_pdf_text(pdf):
    return subprocess.check_output([find_program("pdftotext"), pdf, "-"], text=True)


def find_titles(name, titles, outdated_titles=()):
    runs = [make_run_scores(title, 60).run for title in titles]
    runs = [
        replace(run, outdated=OutdatedReason.OLDER_CODE) if run.title in outdated_titles else run
        for run in runs
    ]
    return [run.title for run in find_runs_by_name(name, build_unique_titles(runs))]


def test_a_full_config_selects_that_run_even_if_it_is_outdated():
    titles = ["m [a=false]", "m [a=false b=false]", "m [epochs=2 a=false]"]
    assert find_titles("m [a=false]", titles, outdated_titles=titles[:2]) == ["m [a=false]"]
    assert find_titles("m [b=false]", titles) == ["m [a=false b=false]"]


@pytest.mark.parametrize("name", ["m [b=[1,2], a=1]", "m [a=1,b=[1,2]]", "m[b=[1,2] a=1]"])
def test_commas_and_order_do_not_matter(name):
    assert find_titles(name, ["m [a=1]", "m [a=1 b=[1,2]]"]) == ["m [a=1 b=[1,2]]"]


def test_a_display_name_hides_only_the_explicit_settings():
    save_synthetic_scores({"m [epochs=2 a=false]": 55, "m [lr=0.1]": 60})
    rows = '{ method = "m [a=false]", name = "Ablated" }, { method = "m [lr=0.1]", name = "Ours" }'
    names = list(get_rows_by_name(vsbench.table(write_file("t.toml", f"rows = [{rows}]"))))
    assert names[:2] == ["Ablated [epochs=2]", "Ours"]


def test_a_row_can_expand_to_all_configs_among_single_config_rows(get_cli_error):
    save_synthetic_scores({"m": 60, "m [a=false]": 55, "other": 57})
    rows = 'rows = [{ method = "other" }, { method = "m", name = "Ours", all_configs = true }]'
    [table] = vsbench.table(write_file("t.toml", rows), factors="a", metrics="f1").tables
    assert [[cell.text for cell in row] for row in table.row_groups[0].cells] == [
        ["other", "–", "57.00"],
        ["Ours", "", "55.00"],
        ["Ours", "✓", "60.00"],
    ]
    assert "needs factors" in get_cli_error("table", "t.toml")


def test_inputs_that_all_rows_share_become_a_note_instead_of_a_column():
    scores = make_scores({"m": 60, "m [audio=false]": 55})
    scores[:2] = [
        run_scores.replace_key(replace(run_scores.run, inputs="audio")) for run_scores in scores[:2]
    ]
    save_scores(scores, Path("results"))
    [table] = vsbench.table(factors="audio").tables
    assert "Inputs" not in table.header
    assert "Inputs: audio." in table.notes[0]


@pytest.mark.parametrize(("width", "environment"), [("column", "table"), ("page", "table*")])
def test_the_width_can_be_chosen(width, environment):
    name = "a method with a name so long that it needs both columns" if width == "column" else "m"
    save_synthetic_scores({name: 60})
    report = vsbench.table(write_file("t.toml", f'width = "{width}"\npublished = "CSTA"'))
    assert rf"\begin{{{environment}}}" in vsbench.render(report, "latex")
    assert "Overfull" not in typeset_article("reports/table-t", "booktabs,graphicx")[1]


def test_a_chart_has_the_tables_rows_under_their_names():
    save_synthetic_scores({"m": 60, "other": 57})
    vsbench.table(write_file("t.toml", 'rows = [{ method = "m", name = "Ours" }]'), chart=True)
    text = extract_pdf_text("reports/table-t-tvsum-canonical-f1.pdf")
    assert all(expected in text for expected in ("Ours", "60.00", "position (floor)"))
    assert "other" not in text


def test_a_timeline_takes_a_number_and_display_names(cli, get_cli_error):
    vsbench.run("ridge", demo=True, targets="tvsum")
    cli("timeline", "5", "--method", "ridge", "--name", "Ours")
    assert "Ours: F1" in extract_pdf_text("reports/demo-timeline-tvsum-canonical-video_5.pdf")
    assert "one --name for each" in get_cli_error("timeline", "5", "--name", "Ours")
