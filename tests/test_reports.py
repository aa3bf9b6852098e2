"""The leaderboard's reports, and the escaping of names in each format."""

import csv
import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import vsbench
from conftest import find_program
from vsbench.io.generated_csv import read_generated_csv

SPECIAL_NAMES = [
    "a_b & <i>50%</i>",
    "=1+1",
    r"[x] \y ~^$#{}| -- é 中",
    "</script><script>document.title='run'</script>",
]


def compile_to_text(*files):
    """Compile the LaTeX `files` into one document, and return its text."""
    body = "".join(Path(file).read_text() + "\\clearpage\n" for file in files)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    process = subprocess.run(
        [find_program("pdflatex"), "-halt-on-error", "paper.tex"],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    assert process.returncode == 0, process.stdout[-1500:].decode(errors="replace")
    return subprocess.check_output(
        [find_program("pdftotext"), "-layout", "paper.pdf", "-"], text=True
    )


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, demo):
    directory = tmp_path_factory.mktemp("board")
    for protocol in ("canonical", "transfer"):
        for penalty in (10, 10.01, 1e9):
            vsbench.run(
                "ridge",
                demo=True,
                protocol=protocol,
                overrides={"penalty": penalty},
                seeds=2,
                out=directory,
            )
    for seed, name in enumerate(SPECIAL_NAMES):
        random = np.random.default_rng(seed)
        predictions = {
            key: random.random(example.video.n_steps) for key, example in demo["summe"].items()
        }
        vsbench.score(predictions, demo["summe"], save=name, out=directory)
    vsbench.leaderboard(out=directory)
    return directory


def test_ranks_ties_and_marks(output_directory):
    report = vsbench.leaderboard(out=output_directory, metrics="f1")
    table = next(
        table
        for table in report.tables
        if table.tags == {"dataset": "summe", "protocol": "canonical"}
    )
    measured, supplied, references = (group.cells for group in table.row_groups)
    assert [row[0].text for row in measured][::2] == ["1", "3"]
    assert [row[2].bold for row in measured] == [True, True, False]
    assert [row[2].text.endswith("*") for row in measured] == [True, True, False]
    assert {(row[0].text, row[-1].text) for row in supplied} == {
        ("", "synthetic; supplied from outside")
    }
    assert [row[1].text for row in references] == [
        "random",
        "constant",
        "position",
        "no-features",
        "human",
        "oracle",
        "ceiling",
    ]
    assert report.tables[2].header[1:3] == ["SumMe canonical", "SumMe transfer"]


def test_published_values_are_unranked_and_marked_above_the_ceiling(output_directory):
    report = vsbench.leaderboard(out=output_directory, all_tables=True)
    published = report.data[report.data["origin"] == "published"]
    assert published["rank"].isna().all()
    above = published[published["notes"].str.contains("above the ceiling")]
    assert {79.92, 70.6, 67.5} <= set(above["value"])
    assert 65.8 not in set(above["value"])
    assert [
        table.title.startswith("Published") for table in report.tables if "79.92 ‡" in str(table)
    ] == [True]


def test_runs_with_other_signatures_never_share_a_ranking():
    for select in ("validation", "test-peak"):
        vsbench.run("ridge", demo=True, targets="summe", select=select, out=select)
    sources = ["validation", "test-peak/results/runs", "validation/results"]
    report = vsbench.leaderboard(sources, all_tables=True)
    assert report.data.query("method == 'ridge' and metric == 'f1'")["rank"].tolist() == [1, 1]
    assert sum("test-peak" in table.title for table in report.tables) == 1


def test_a_run_with_a_missing_fold_is_excluded(get_cli_error):
    vsbench.run("ridge", demo=True, targets="summe")
    shutil.rmtree(sorted(Path("results/runs").glob("[0-9a-f]*"))[0])
    next(Path("results").glob("*.csv")).unlink()
    assert "no finished runs" in get_cli_error("leaderboard")


def test_names_are_escaped_in_csv(output_directory):
    files = [
        output_directory / "reports/demo-leaderboard.csv",
        *(output_directory / "results").glob("*.csv"),
    ]
    names = {
        row["method"] for file in files for row in csv.DictReader(file.read_text().splitlines())
    }
    assert {"'=1+1", SPECIAL_NAMES[0]} <= names
    assert "=1+1" in set(vsbench.leaderboard(files[1:]).data["method"])
    assert "=1+1" in {
        row["method"]
        for row in json.loads(vsbench.render(vsbench.leaderboard(out=output_directory), "json"))
    }


def test_a_text_column_of_digits_stays_text():
    Path("table.csv").write_text("method,version,value\n042,1234567e12,1.5\n")
    table = read_generated_csv(Path("table.csv"), [], {"value": "float64"})
    assert table.to_numpy().tolist() == [["042", "1234567e12", 1.5]]


def test_names_are_escaped_in_markdown(output_directory):
    html = MarkdownIt("js-default", {"html": True}).render(
        (output_directory / "reports/demo-leaderboard.md").read_text()
    )
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", html)
    assert set(SPECIAL_NAMES) <= set(map(unescape, cells))


def test_names_are_escaped_in_latex(cli, output_directory):
    Path("compare.tex").write_text(
        cli("compare", *SPECIAL_NAMES, "--out", output_directory, "--format", "latex").out
    )
    text = compile_to_text("compare.tex", *(output_directory / "reports").glob("*.tex"))
    assert all(expected in text for expected in ("b & <i>50%</i>", "=1+1", "[U+4E2D]", "SYNTHETIC"))
