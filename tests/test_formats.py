"""What a release stored opens in every later one.

`fixtures/format-1.zip` was made by vsbench 0.1.0 from generated clips: a built dataset, a store
with weights, and in `expected.json` the scores that they gave then. `fixtures/results-N.zip` come
from `fixtures/make_results.py`, run by a vsbench that wrote score files of format N.
"""

import gzip
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from safetensors import safe_open

import vsbench
from conftest import ROOT, get_values
from project import TASK, get_leaderboard_rows, run_method
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.score_files import read_score_file
from vsbench.store.trials import open_store

pytestmark = pytest.mark.usefixtures("no_charts")

DSNET = {"convention": "dsnet"}
ROW = ("protocol", "method", "config", "origin", "metric")
for_all_formats = pytest.mark.parametrize("format_number", [1, 2, 3])


def unpack_fixture(name):
    with zipfile.ZipFile(ROOT / f"tests/fixtures/{name}.zip") as archive:
        archive.extractall()


def read_printed_table(budget=0.15):
    return pd.read_csv(f"printed/leaderboard-{budget}.csv").fillna({"config": ""})


def extract_values(table):
    rows = table[table["origin"] != "published"].set_index(list(ROW))
    assert rows.index.is_unique
    return {
        (*row, name): value
        for name in ("value", "ci95")
        for row, value in rows[name].dropna().items()
        if name == "value" or "reference" in row  # the printed intervals omit training noise
    }


def assert_as_printed(table, expected):
    """Later releases may add rows."""
    actual, expected = extract_values(table), extract_values(expected)
    assert {key: actual.get(key) for key in expected} == pytest.approx(expected)


def test_the_store_opens_with_unchanged_scores():
    unpack_fixture("format-1")
    actual = get_values(get_leaderboard_rows(), "method")
    assert actual.to_dict() == pytest.approx(json.loads(Path("expected.json").read_text()))


@pytest.mark.parametrize(
    ("name", "count", "format_number"),
    [("format-1", 4, 1), ("results-1", 12, 1), ("results-2", 12, 2), ("results-3", 12, 3)],
)
def test_the_weights_give_their_trials_predictions(name, count, format_number):
    unpack_fixture(name)
    dataset = vsbench.load_dataset("clips", "clips.h5")
    trials = [trial for trial in open_store(Path("results")) if trial.weights_path.exists()]
    assert len(trials) == count
    for trial in trials:
        with safe_open(trial.weights_path, "np") as file:
            assert f'"format": {format_number}' in "".join(file.metadata().values())
        if trial.spec.method == "random":
            continue
        options = SummarizeOptions(weights=trial.weights_path, precision="fp32")
        method = resolve_deployment(trial.spec.method, options)
        assert trial.load_history() or trial.spec.method == "ridge"
        for key, scores in trial.load_predictions().items():
            assert method.predict(dataset[key].video) == pytest.approx(scores, abs=1e-4)


def test_a_built_dataset_still_names_its_extractor():
    unpack_fixture("format-1")
    assert (
        vsbench.load_dataset("clips", "clips.h5").extractor["backbone"] == "test_resnet.r160_in1k"
    )


@for_all_formats
@pytest.mark.parametrize(("source", "budget"), [("results", 0.15), ("results/runs", 0.3)])
def test_a_store_reproduces_the_printed_values(format_number, source, budget):
    unpack_fixture(f"results-{format_number}")
    store_formats = {trial.spec.format for trial in open_store(Path("results"))}
    assert store_formats == {min(format_number, 2)}
    table = vsbench.leaderboard(source, budget=budget, **DSNET).data
    assert_as_printed(table, read_printed_table(budget))
    assert len(get_leaderboard_rows(sources=source, budget=budget, **DSNET)) == 6
    assert "older" not in "".join(table["notes"].dropna())


@for_all_formats
def test_score_files_alone_reproduce_the_printed_values(format_number):
    unpack_fixture(f"results-{format_number}")
    shutil.rmtree("results/runs")
    # 0.1.0 wrote the reference row `random` over a measured one.
    expected = read_printed_table().query(
        "method in ('Mine', 'theirs', 'ridge', 'vslstm', 'constant')"
    )
    assert_as_printed(vsbench.leaderboard().data, expected)


@pytest.mark.parametrize(("format_number", "has_por"), [(2, False), (3, True)])
def test_por_is_read_only_from_score_files_of_format_3(format_number, has_por):
    unpack_fixture(f"results-{format_number}")
    runs = [run for file in Path("results").glob("*.csv") for run in read_score_file(file).scores]
    assert any("por" in run.values for run in runs) == has_por


@for_all_formats
def test_each_run_is_listed_once_under_the_default_convention_too(format_number):
    unpack_fixture(f"results-{format_number}")
    assert len(get_leaderboard_rows()) == 6
    assert get_leaderboard_rows()["signature"].str.endswith("pgl-sum").all()
    assert sorted(vsbench.list_runs()["state"]) == [*["complete"] * 6, "replaced"]


@for_all_formats
@pytest.mark.parametrize("store", ["kept", "deleted"])
def test_a_new_run_joins_the_old_ones_in_their_ranking(format_number, store):
    unpack_fixture(f"results-{format_number}")
    if store == "deleted":
        shutil.rmtree("results/runs")
    new = run_method("ridge", overrides={"penalty": 0.01}, **DSNET)
    report = vsbench.leaderboard(**DSNET)
    assert_as_printed(
        report.data, read_printed_table().query("origin != 'reference' and method != 'random'")
    )
    rows = report.data.query("protocol == 'canonical' and metric == 'kendall'").set_index("title")
    assert rows["value"]["ridge [penalty=0.01]"] == new
    assert {"Mine", "vslstm"} < set(rows.dropna(subset="rank")["method"])
    assert format_number > 1 or "ridge (older code)" in rows.index
    assert len(vsbench.compare("ridge", "ridge [penalty=0.01]", protocol="canonical", **DSNET))


@for_all_formats
def test_a_new_version_replaces_an_old_run_and_shares_no_mean_with_it(format_number):
    unpack_fixture(f"results-{format_number}")
    Path("mine.py").write_text(Path("mine.py").read_text().replace("0]", "3]"))
    before = read_printed_table().query("method == 'Mine' and metric == 'kendall'")["value"].item()
    new = run_method(**DSNET)
    rows = get_leaderboard_rows(**DSNET).query("method == 'Mine'")
    assert rows[["title", "value"]].to_numpy().tolist() == [["Mine", new]]
    assert new != before


@for_all_formats
@pytest.mark.parametrize("store", ["kept", "deleted"])
def test_an_old_run_can_be_removed_and_the_others_keep_their_numbers(cli, format_number, store):
    unpack_fixture(f"results-{format_number}")
    if store == "deleted":
        shutil.rmtree("results/runs")
    cli("runs", "remove", vsbench.list_runs().query("method == 'vslstm'")["id"].item())
    cli("runs", "remove", "Mine")
    table = vsbench.leaderboard(**DSNET).data
    assert_as_printed(table, read_printed_table().query("method in ('ridge', 'theirs')"))
    assert not {"vslstm", "Mine"} & set(table.query("origin == 'measured'")["method"])


@for_all_formats
def test_the_export_of_an_old_run_reproduces_the_printed_values(format_number):
    unpack_fixture(f"results-{format_number}")
    scores = vsbench.score(vsbench.export_run("vslstm"), datasets=TASK["datasets"], **DSNET)
    actual = get_values(vsbench.means(scores), "metric")
    expected = get_values(read_printed_table().query("method == 'vslstm'"), "metric").to_dict()
    assert {metric: actual[metric] for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize("lost", [",video_3,", ",1,2,video", "Mine,.*,video_1,,f1,"])
def test_a_score_file_of_format_1_that_lost_rows_is_refused(get_cli_error, lost):
    unpack_fixture("results-1")
    shutil.rmtree("results/runs")
    file = max(Path("results").glob("*.csv"), key=lambda path: path.stat().st_size)
    lines = pd.Series(file.read_text().splitlines(keepends=True))
    file.write_text("".join(lines[~lines.str.contains(lost)]))
    assert "has lost or gained rows" in get_cli_error("leaderboard")


def test_a_compressed_score_file_is_read_and_stays_compressed():
    options = {"demo": True, "targets": "summe", "folds": 2}
    vsbench.run("ridge", **options)
    [plain] = Path("results").glob("*.csv")
    expected = read_score_file(plain).scores[0]
    compressed = plain.with_name(f"{plain.name}.gz")
    compressed.write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    shutil.rmtree("results/runs")
    vsbench.run("ridge", overrides={"penalty": 1}, **options)
    assert not plain.exists()
    assert "penalty=1" in gzip.decompress(compressed.read_bytes()).decode()
    assert read_score_file(compressed).scores[0].is_equal_to(expected)
    assert len(vsbench.list_runs()) == 2

    compressed.write_bytes(compressed.read_bytes()[:-20])
    with pytest.raises(vsbench.InputError, match="not valid gzip data"):
        vsbench.list_runs()
