import re

from benchmark_comparison import format_comparison
from conftest import ROOT


def test_conftest_imports_only_modules_that_released_commits_have():
    source = (ROOT / "tests/conftest.py").read_text()
    modules = re.findall(r"^(?:from|import) (vsbench\S*)", source, re.MULTILINE)
    assert modules == ["vsbench", "vsbench.cli"]


def test_only_benchmarks_over_one_and_a_half_times_slower_are_listed():
    baseline_seconds = {"borderline": 2.0, "doubled": 0.5, "faster": 1.0, "tripled": 0.1}
    seconds = {"borderline": 3.0, "doubled": 1.0, "faster": 0.1, "tripled": 0.3, "added": 9.0}
    summary, _, _, *rows, unmeasured = format_comparison(
        "v1", baseline_seconds, seconds
    ).splitlines()
    assert summary.startswith("2 of 4 benchmarks")
    assert [row.split() for row in rows] == [
        ["tripled", "100.0", "300.0", "3.0"],
        ["doubled", "500.0", "1000.0", "2.0"],
    ]
    assert unmeasured == "Not measured at v1: added"
