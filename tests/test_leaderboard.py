"""Which runs and rankings a leaderboard shows."""

import shutil
from pathlib import Path

import pytest

import vsbench
from test_emphasis import parse_page_data
from vsbench.reports.web import timeline_data

STUDY = 'title = "Penalty"\nmethod = "ridge"\nvary = { penalty = [1, 2, 3] }\n'
SUMME = {"demo": True, "targets": "summe"}

pytestmark = pytest.mark.usefixtures("no_charts")


def list_measured_tables(report):
    return [table for table in report.tables if not table.title.startswith("Published")]


def get_method_names(table):
    return {row[table.header.index("Method")].text for row in table.row_groups[0].cells}


def read_page_data():
    return parse_page_data(Path("reports/demo-leaderboard.html").read_text())


def run_penalty_study():
    Path("study.toml").write_text(STUDY)
    vsbench.study("study.toml", **SUMME)


@pytest.mark.parametrize("source", ["store", "score files"])
def test_variants_are_excluded_unless_requested_or_run_directly(source):
    vsbench.run("ridge", **SUMME, overrides={"penalty": 1})
    run_penalty_study()
    vsbench.run("ridge", **SUMME, overrides={"penalty": 2})
    if source == "store":
        for file in Path("results").glob("*.csv"):
            file.unlink()
    else:
        shutil.rmtree("results/runs")
    titles = [f"ridge [penalty={penalty}]" for penalty in (1.0, 2.0, 3.0)]

    report = vsbench.leaderboard()
    [table] = list_measured_tables(report)
    assert get_method_names(table) == set(titles[:2])
    assert "1 variant from studies (Penalty)" in table.notes[-1]
    assert titles[2] not in str(read_page_data())
    variant_records = report.data[report.data["title"] == titles[2]]
    assert set(variant_records["study"]) == {"Penalty"}
    assert variant_records["rank"].isna().all()

    assert get_method_names(vsbench.leaderboard(variants=True).tables[0]) == set(titles)


@pytest.mark.parametrize("source", ["runs", "*.csv"])
def test_a_config_run_directly_in_any_merged_source_is_not_a_variant(source):
    vsbench.run("ridge", **SUMME, overrides={"penalty": 1}, out="alone")
    run_penalty_study()
    sources = [next(Path(directory).glob(source)) for directory in ("results", "alone/results")]
    for order in (sources, sources[::-1]):
        assert get_method_names(vsbench.leaderboard(order).tables[0]) == {"ridge [penalty=1.0]"}


def test_variants_are_ranked_if_there_are_no_other_runs():
    run_penalty_study()
    assert len(get_method_names(vsbench.leaderboard().tables[0])) == 3


def test_the_largest_ranking_is_first_and_secondary_rankings_get_no_table(cli):
    vsbench.run("ridge", demo=True)
    vsbench.run("ridge-plus", demo=True, targets="tvsum")
    vsbench.run("ridge", demo=True, targets="tvsum", select="last")

    main, *overviews = list_measured_tables(vsbench.leaderboard())
    assert "TVSum, canonical" in main.title
    assert get_method_names(main) == {"ridge", "ridge-plus"}
    assert [get_method_names(table) for table in overviews] == [{"ridge"}, {"ridge"}]
    assert "selection: last" in overviews[-1].notes[-1]
    assert read_page_data()["rankings"][0]["optionLabel"].startswith("2 methods")

    rankings = [
        table for table in list_measured_tables(vsbench.leaderboard(all_tables=True)) if table.tags
    ]
    assert ["Rank" in table.header for table in rankings] == [True, False, False]
    assert "Published" not in cli("leaderboard").out
    assert cli("leaderboard", "--format", "markdown").out.count("## Published") == 1
    assert cli("leaderboard", "--all").out.count("Published figures on") > 1


def test_one_method_has_its_tables_and_they_state_the_conditions():
    vsbench.run("vslstm", demo=True, epochs=1, seeds=2, folds=2)
    tables = list_measured_tables(vsbench.leaderboard())
    assert [get_method_names(table) for table in tables] == [{"vslstm [epochs=1]"}] * 2
    assert "Seeds: 2. Schedule: 1 epoch. Selection: validation." in tables[0].notes[1]


def test_tables_and_the_page_rank_by_the_same_metric(no_charts):
    vsbench.run(["ridge", "ridge-plus"], **SUMME)
    for metrics, column, initial_metric in [
        (None, "τ", "kendall"),
        ("f1", "F1 (max)", "f1"),
        ("f1_max", "F1 max", "f1_max"),
        ("spearman", "ρ", "spearman"),
    ]:
        assert vsbench.leaderboard(metrics=metrics).tables[0].header[2] == column
        assert read_page_data()["metric"] == initial_metric


def test_a_floor_that_was_run_is_an_unranked_reference_row(no_charts):
    vsbench.run(["ridge", "ridge-plus", "constant"], **SUMME)
    vsbench.run("ridge", **SUMME, protocol="transfer")
    report = vsbench.leaderboard()
    for table in list_measured_tables(report):
        column = table.header.index("Method")
        names = [row[column].text for row in table.row_groups[-1].cells]
        assert names[:5] == ["random", "constant", "position", "no-features", "human"]
        assert "constant" not in get_method_names(table)
    assert report.data.query("method == 'constant'")["rank"].isna().all()
    [row] = (row for row in read_page_data()["rankings"][0]["rows"] if row["name"] == "constant")
    assert (row["group"], row["floor"], row["reference"]) == ("Reference rows", True, True)


def test_a_budget_studys_partial_reference_rows_displace_no_full_ones():
    vsbench.run("ridge", demo=True, targets="tvsum")
    vsbench.references(demo=True, targets="tvsum", save=True)
    vsbench.study("budget", demo=True, targets="tvsum")
    files = list(Path("results").glob("*.csv"))
    for sources in (files, files[::-1]):
        oracle = vsbench.leaderboard(sources).data.query("method == 'oracle'")
        assert {"f1", "f1_max", "kendall", "spearman"} <= set(oracle["metric"])


def test_timelines_are_bounded_and_every_ranking_gets_its_best_run(monkeypatch):
    vsbench.run(["ridge", "constant"], demo=True)
    monkeypatch.setattr(timeline_data, "MAX_RUNS", 2)
    monkeypatch.setattr(timeline_data, "MAX_CURVES", 9)
    vsbench.leaderboard()
    assert [
        {row["name"]: len(row["lanes"]) for row in ranking["rows"] if row["lanes"]}
        for ranking in read_page_data()["rankings"]
    ] == [{"ridge": 4}] * 2


def test_cached_timelines_depend_on_the_budget():
    def measure_selected_fraction(budget):
        vsbench.leaderboard(budget=budget)
        lanes = read_page_data()["rankings"][0]["rows"][0]["lanes"].values()
        return max(sum(end - start for start, end in lane["selected"]) for lane in lanes) / 1000

    vsbench.run("ridge", **SUMME)
    fractions = [measure_selected_fraction(budget) for budget in (0.15, 0.4, 0.15)]
    assert fractions == pytest.approx([0.15, 0.4, 0.15], abs=0.01)


def test_seeds_get_a_column_where_the_methods_differ_in_them():
    vsbench.run("ridge", **SUMME, seeds=2)
    vsbench.run("ridge-plus", **SUMME)
    table = vsbench.leaderboard().tables[0]
    assert table.header[2] == "Seeds"
    assert {row[1].text: row[2].text for row in table.row_groups[0].cells} == {
        "ridge": "2",
        "ridge-plus": "1",
    }


def test_a_target_filters_the_datasets_and_a_table_file_is_rejected_as_a_source(
    get_cli_error, no_charts
):
    vsbench.run("ridge", demo=True)
    assert set(
        vsbench.leaderboard(targets="SumMe").data.query("origin != 'published'")["dataset"]
    ) == {"summe"}
    assert "no finished runs on mosu" in get_cli_error("leaderboard", "--target", "mosu")
    Path("main.toml").write_text('caption = "a, b"')
    assert "neither a store nor a score file" in get_cli_error("leaderboard", "main.toml")
