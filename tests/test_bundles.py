"""`submit`, `verify`, and bundles as a source of results. Bundles are edited as docs/formats.md
specifies them, without vsbench's reader.

`fixtures/bundles-1.zip` holds synthetic labels and the output of `submit` in format 1. Never make
it again.
"""

import gzip
import hashlib
import io
import json
import lzma
import math
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import vsbench
from conftest import ROOT, get_values
from generated import edit_array, write_standard_file
from project import TASK
from vsbench.options.groups import LabelOptions
from vsbench.results.collection import ResultCollection
from vsbench.scoring.score_runs import ScoringConfig

pytestmark = pytest.mark.usefixtures("no_charts")
LABELS = ("--dataset", "clips=clips.h5")
SCORES, PREDICTIONS = "scores.csv.gz", "predictions.safetensors.xz"


@pytest.fixture(scope="module")
def submitted(tmp_path_factory, private_cache):
    directory = tmp_path_factory.mktemp("submitted")
    with chdir(directory):
        write_standard_file("clips.h5", videos=6, steps=20, width=4)
        vsbench.run("ridge", seeds=2, **TASK)
        vsbench.submit("ridge", features="Uniform noise", disclosures="Tuned on <b>all</b> videos.")
    return directory


@pytest.fixture
def author(submitted):
    """The submitter's directory. Returns the bundle."""
    shutil.copytree(submitted, ".", dirs_exist_ok=True)
    return next(Path("results/bundles").glob("*/"))


@pytest.fixture
def clone(submitted):
    """A directory with the bundles and the dataset, but no store. Returns the bundle."""
    shutil.copy(submitted / "clips.h5", ".")
    return next(Path(shutil.copytree(submitted / "results/bundles", "results/bundles")).glob("*/"))


def edit_manifest(bundle, edit):
    manifest = json.loads((bundle / "bundle.json").read_text())
    edit(manifest)
    (bundle / "bundle.json").write_text(json.dumps(manifest))


def replace_file(bundle, name, content):
    """Write `content`, and update its checksum."""
    (bundle / name).write_bytes(content)
    checksum = hashlib.sha256(content).hexdigest()
    edit_manifest(bundle, lambda manifest: manifest["checksums"].update({name: checksum}))


def read_scores(bundle):
    return pd.read_csv(bundle / SCORES)


def write_scores(bundle, table):
    replace_file(bundle, SCORES, gzip.compress(table.to_csv(index=False).encode()))


def read_predictions(bundle):
    arrays = safetensors.numpy.load(lzma.decompress((bundle / PREDICTIONS).read_bytes()))
    return np.split(arrays["values"][arrays["indices"]], np.cumsum(arrays["lengths"])[:-1])


def write_predictions(bundle, predictions):
    values = np.concatenate(predictions)
    arrays = {
        "values": values,
        "indices": np.arange(len(values), dtype=np.uint32),
        "lengths": np.array(list(map(len, predictions)), np.uint32),
    }
    replace_file(bundle, PREDICTIONS, lzma.compress(safetensors.numpy.save(arrays)))


def get_rows(*sources, **options):
    """Return the leaderboard's values and ranks, without the published ones."""
    rows = vsbench.leaderboard(list(sources), **options).data.query("origin != 'published'")
    return rows[["method", "origin", "metric", "value", "rank"]].reset_index(drop=True)


def get_statuses(**options):
    collection = ResultCollection.from_paths([Path("results")], LabelOptions.from_keywords(options))
    all_scores = collection.collect_scores(ScoringConfig(0.15, None, ["f1", "kendall"], ()))
    described = collection.describe_runs(all_scores)
    return [scores.verification for scores in described if not scores.run.is_reference]


def test_a_bundle_holds_the_stored_predictions_and_the_trials_records(author):
    exported = vsbench.export_run("ridge")
    expected = [
        values for folds in exported.values() for fold in folds.values() for values in fold.values()
    ]
    assert [values.tolist() for values in read_predictions(author)] == expected
    text = (author / "bundle.json").read_text()
    details = json.loads(text)["details"]
    assert details["config"] == {"penalty": 10}
    assert details["versions"]["numpy"] == np.__version__
    assert details["command"] == (
        "vsbench run --method ridge --dataset clips=clips.h5 --folds 2 --seeds 2"
    )
    assert details["disclosures"] == ["Tuned on <b>all</b> videos."]


def test_submitting_again_gives_the_same_bytes(author):
    before = {path: path.read_bytes() for path in author.parent.rglob("*.*")}
    vsbench.submit(all_runs=True)
    assert {path: path.read_bytes() for path in author.parent.rglob("*.*")} == before


def test_provenance_comes_from_the_trials(author):
    for path in Path("results/runs").glob("*/result.json"):
        environment = {"python": "3.12.1", "device": "NVIDIA H100"}
        record = json.loads(path.read_text()) | {"environment": environment, "seconds": 1.5}
        path.write_text(json.dumps(record))
    shutil.rmtree("results/runs/.current")
    vsbench.submit("ridge")
    details = json.loads((author / "bundle.json").read_text())["details"]
    assert details["versions"] == {"python": "3.12.1"}
    assert (details["hardware"], details["training_seconds"]) == ("NVIDIA H100, fp32", 6)


def test_a_clone_gets_the_authors_leaderboard(submitted, clone, cli):
    store = submitted / "results/runs"
    pd.testing.assert_frame_equal(get_rows(), get_rows(store), check_exact=True)
    assert "scores were not recomputed (1 bundle)" in cli("leaderboard").err
    rescored = get_rows(budget=0.3, datasets=TASK["datasets"])
    pd.testing.assert_frame_equal(rescored, get_rows(store, budget=0.3), check_exact=True)
    assert "needs the labels" in cli("leaderboard", "--budget", 0.3, code=2).err


def test_a_rows_status(author):
    assert get_statuses() == ["verified"]  # with the labels in the store
    vsbench.run("ridge", seeds=3, **TASK)
    assert get_statuses() == ["in the store"]
    shutil.rmtree("results/runs")
    assert get_statuses(datasets=TASK["datasets"]) == ["scores only"]  # the third seed
    next(Path("results").glob("*.csv")).unlink()
    assert get_statuses(datasets=TASK["datasets"]) == ["verified"]
    assert get_statuses() == ["not recomputed"]


def test_other_commands_read_a_bundles_predictions(submitted, clone, cli, get_cli_error):
    assert vsbench.export_run("ridge") == vsbench.export_run("ridge", out=submitted)
    assert "Features: Uniform noise" in cli("runs", "show", "ridge").out
    assert "needs the labels" in get_cli_error("timeline", "video_1")
    timeline = cli("timeline", "video_1", *LABELS, "--format", "csv").table
    expected = read_scores(clone).query("video == 'video_1' and seed == 0")["kendall"].item()
    assert get_values(timeline, "method", "metric")["ridge", "kendall"] == pytest.approx(expected)
    assert "bundle" in cli("runs", "remove", "ridge").out
    assert not clone.exists()


def test_the_budget_study_sweeps_a_bundle(submitted, clone, monkeypatch):
    monkeypatch.setattr("vsbench.studies.budget_analysis.plots.plot_curves", lambda *_, **__: None)
    rows = vsbench.study("budget", datasets=TASK["datasets"]).data.query("method == 'ridge'")
    expected = get_rows(submitted / "results/runs", budget=0.3)
    [expected_f1] = expected.query("method == 'ridge' and metric == 'f1'")["value"]
    assert rows.query("metric == 'f1'")["value"].iloc[-1] == pytest.approx(expected_f1)
    assert "diversity" in set(rows["metric"])
    assert not list(Path("results").glob("runs/*/spec.json"))


def test_verify_passes_only_with_the_labels(clone, cli):
    assert set(vsbench.verify(datasets=TASK["datasets"])["status"]) == {"verified"}
    assert len(vsbench.verify(clone / "bundle.json", datasets=TASK["datasets"])) == 1
    assert "there is no file of clips" in cli("verify", code=2).err
    edit_array("clips.h5", "video_2", "gtscore", lambda scores: scores[::-1])
    assert "clips.h5 has other labels" in cli("verify", *LABELS, code=2).err


def test_verify_finds_a_bundle_beside_a_results_directory(author, cli):
    raise_one_score(vsbench.submit("ridge", output=".").files[0])
    assert "Verified 3 of 4" in cli("verify", ".", code=1).out


def raise_one_score(bundle):
    table = read_scores(bundle)
    table.loc[3, "kendall"] += 1e-6
    write_scores(bundle, table)


def change_one_value_by_one_ulp(bundle):
    predictions = read_predictions(bundle)
    predictions[3][0] = np.nextafter(predictions[3][0], np.float32(2))
    write_predictions(bundle, predictions)


def edit_first_prediction(transform):
    def edit(bundle):
        first, *others = read_predictions(bundle)
        write_predictions(bundle, [transform(first), *others])
        table = read_scores(bundle)
        table.loc[0, "prediction_sum"] = math.fsum(transform(first).tolist())
        write_scores(bundle, table)

    return edit


def drop_test_video(bundle):
    table = read_scores(bundle)
    is_kept = table["video"] != table["video"][0]
    write_predictions(bundle, [read_predictions(bundle)[i] for i in np.flatnonzero(is_kept)])
    write_scores(bundle, table[is_kept])
    edit_manifest(bundle, lambda manifest: manifest["folds"]["1"]["test"].pop(0))


def leak_test_video(manifest):
    manifest["folds"]["1"]["train"][0] = manifest["folds"]["1"]["test"][0]


def set_run_fields(**fields):
    return lambda bundle: edit_manifest(bundle, lambda manifest: manifest["run"].update(fields))


def edit_signature(old, new):
    def edit(manifest):
        manifest["run"]["signature"] = manifest["run"]["signature"].replace(old, new)

    return lambda bundle: edit_manifest(bundle, edit)


EDITS = {
    "the kendall of video_": raise_one_score,
    "is not the one scored": change_one_value_by_one_ulp,
    "recomputing it gives": edit_first_prediction(lambda values: values[::-1].copy()),
    "has 19 values": edit_first_prediction(lambda values: values[1:]),
    "negative or not finite": edit_first_prediction(lambda values: -values),
    "its checksum differs": lambda bundle: (bundle / SCORES).write_bytes(gzip.compress(b"seed")),
    "it has 11 rows": lambda bundle: write_scores(bundle, read_scores(bundle)[1:]),
    "it has no kendall": lambda bundle: write_scores(
        bundle, read_scores(bundle).drop(columns="kendall")
    ),
    "not those of the signature's splits": drop_test_video,
    "trains or validates on its test video": lambda bundle: edit_manifest(bundle, leak_test_video),
    "transfer protocol does not train on clips": set_run_fields(protocol="transfer"),
    "that of a reference row": set_run_fields(method="random"),
    "control character": set_run_fields(method="ridge\x1b[2J"),
    "selection field is missing": edit_signature("selection:validation", "selection:-"),
    "the f1 of": edit_signature("budget:0.15", "budget:0.5"),
    "newer vsbench": lambda bundle: edit_manifest(bundle, lambda fields: fields.update(format=2)),
    "'details.hardware'": lambda bundle: edit_manifest(
        bundle, lambda manifest: manifest["details"].update(hardware=[1])
    ),
    "bundle.json: does not exist": lambda bundle: (bundle / "bundle.json").unlink(),
    "not valid xz data": lambda bundle: replace_file(bundle, PREDICTIONS, b"\x80\x04K\x01."),
    "past the limit": lambda bundle: replace_file(bundle, SCORES, gzip.compress(bytes(2**24 + 1))),
}


@pytest.mark.parametrize("cause", EDITS)
def test_an_edited_bundle_fails_and_is_refused(clone, cli, get_cli_error, cause):
    EDITS[cause](clone)
    assert cause in cli("verify", *LABELS, code=1).err
    assert cause in get_cli_error("leaderboard", *LABELS)
    assert not Path("reports").exists()


def test_a_lowered_floor_fails(clone, cli):
    [path] = clone.parent.glob("references-*")
    table = pd.read_csv(path, dtype=str)
    table.loc[table.query("method == 'position' and metric == 'kendall'").index[0], "value"] = "-1"
    table.to_csv(path, index=False)
    assert "position: the kendall of" in cli("verify", *LABELS, code=1).err


def test_two_bundles_with_one_id_must_agree(clone, cli):
    copy = Path(shutil.copytree(clone, clone.with_name("copy")))
    assert get_statuses() == ["not recomputed"]
    edit_first_prediction(lambda values: values + 1)(copy)
    assert "the same version id" in cli("verify", code=1).err


def test_submit_replaces_other_results_only_with_force(author, get_cli_error):
    author = author.rename(author.with_name("renamed"))
    shutil.rmtree("results/runs")
    assert "is already its bundle" in get_cli_error("submit", "ridge")
    bundle_directory = Path("results/bundles").rename("moved")
    assert "Only its scores are in" in get_cli_error("submit", "ridge")
    bundle_directory.rename("results/bundles")
    vsbench.run("ridge", **TASK)
    assert "further seeds" in get_cli_error("submit", "ridge")
    assert set(read_scores(author)["seed"]) == {0, 1}
    vsbench.submit("ridge", force=True)
    assert set(read_scores(author)["seed"]) == {0}


def test_submit_prefers_the_store_to_a_score_file_with_that_title(author):
    shutil.rmtree("results/runs")
    vsbench.run("ridge", overrides={"penalty": 1}, **TASK)
    assert vsbench.submit("ridge").data["run"].tolist() == ["ridge [penalty=1.0]"]


def test_submit_takes_loops_saved_predictions_and_several_runs(author, cli, get_cli_error):
    clips = vsbench.load_dataset("clips", "clips.h5")
    for fold in vsbench.folds(**TASK):
        fold.submit("my <loop>", [video.features[:, 1] for video in fold.test], model_id="job-17")
    summaries = {key: vsbench.keyshots(item.video, item.gtscore) for key, item in clips.items()}
    vsbench.score(summaries, clips, save="summaries")
    vsbench.score({"video_1": clips["video_1"].gtscore}, clips, save="partial")
    vsbench.run("ridge", select="test-peak", **TASK)
    assert "only 1 of 6 videos" in get_cli_error("submit", "ridge", "partial", "--output", "outbox")
    assert "different features" in get_cli_error("submit", "--all", "--features", "Some noise")
    assert not Path("outbox").exists()

    cli("submit", "--all", "--output", "outbox", "--features", "clips.h5=Noise, n=4")
    assert set(vsbench.verify("outbox", datasets=clips)["status"]) == {"verified"}
    expected = get_rows("results/runs").query("method != 'partial'")
    actual = get_rows("outbox")
    expected, actual = (
        rows.query("origin != 'reference'").reset_index(drop=True) for rows in (expected, actual)
    )
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    text = "".join(path.read_text() for path in Path("outbox").glob("*/bundle.json"))
    assert (text.count("Noise, n=4"), text.count("selected on the test videos")) == (3, 1)
    assert "job-17" not in text


def test_a_bundle_has_no_local_directory(author):
    Path("mine.py").write_text(
        "import vsbench\n"
        "class Mine(vsbench.Method):\n"
        "    class Config(vsbench.Method.Config):\n"
        "        cache: str = ''\n"
        "    def predict(self, video):\n"
        "        return video.features[:, 0]\n"
    )
    overrides = {"cache": "/home/alice/cache"}
    vsbench.run(f"{Path('mine.py').absolute()}:Mine", overrides=overrides, **TASK)
    bundle = vsbench.submit("Mine").files[0]
    text = (bundle / "bundle.json").read_text()
    assert "/cache" in text
    assert "alice" not in text
    assert str(Path.cwd().parent) not in text


def test_predictions_at_other_steps_are_verified_with_the_standard_steps(data):
    clips = vsbench.load_dataset("tvsum", data / "tvsum_clips.h5")
    vsbench.score({key: example.gtscore for key, example in clips.items()}, clips, save="labels")
    bundle = vsbench.submit("labels", output="outbox").files[0]
    assert sum(map(len, read_predictions(bundle))) == 6266
    rows = vsbench.verify(bundle, datasets={"tvsum": data / "tvsum_i3d.h5"})
    assert rows["status"].tolist() == ["verified"]


def test_format_1_opens():
    with zipfile.ZipFile(ROOT / "tests/fixtures/bundles-1.zip") as archive:
        archive.extractall()
        expected = pd.read_csv(io.BytesIO(archive.read("printed/leaderboard.csv")))
    assert set(vsbench.verify(datasets=TASK["datasets"])["status"]) == {"verified"}
    actual = get_values(get_rows(), "method", "metric")
    assert actual.to_dict() == pytest.approx(get_values(expected, "method", "metric").to_dict())


@pytest.mark.parametrize("number", [1, 2])
def test_a_store_of_an_earlier_release_is_submitted(number):
    with zipfile.ZipFile(ROOT / f"tests/fixtures/results-{number}.zip") as archive:
        archive.extractall()
    report = vsbench.submit(all_runs=True)
    rows = vsbench.verify()
    assert set(rows["status"]) == {"verified"}
    assert "ridge" in set(report.data["run"]) <= set(rows["run"])
