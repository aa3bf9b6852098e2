"""On SumMe and TVSum, scores and signatures do not depend on the step rate or on `gtsummary`."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import stats

import vsbench
from conftest import get_values
from vsbench.core.signature import Signature
from vsbench.datasets import standard_steps
from vsbench.metrics.definitions import METRICS
from vsbench.protocols import evaluation_grid
from vsbench.store.stored_run import group_trials_into_runs, load_run
from vsbench.store.trials import open_store

SOURCES = {
    "tvsum": ("tvsum_i3d.h5", ["video_5", "video_26", "video_38", "video_45"]),
    "summe": ("summe_labels.h5", ["video_8", "video_12", "video_14", "video_22"]),
}
STRIDE = 50  # no multiple of 15, so most standard steps lie between two of these


def write_copy(data, name, path, stride=15, first_frame=0):
    """Write four real videos at every `stride`th frame. Features change every `STRIDE` frames."""
    source_name, keys = SOURCES[name]
    with h5py.File(data / source_name) as source, h5py.File(path, "w") as copy:
        for key in keys:
            group, n_frames = copy.create_group(key), source[key]["n_frames"][()]
            for label in ("user_summary", "change_points", "n_frames"):
                group[label] = source[key][label][()]
            group["picks"] = picks = np.arange(first_frame, n_frames, stride)
            group["gtscore"] = source[key]["gtscore"][()][picks // 15]
            vectors = np.random.default_rng(n_frames).random((n_frames, 4), np.float32)
            group["features"] = vectors[picks // STRIDE]


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("rates")
    (directory / "ydata-tvsum50.mat").symlink_to(data / "ydata-tvsum50.mat")
    for name in SOURCES:
        write_copy(data, name, directory / f"{name}_standard.h5")
        write_copy(data, name, directory / f"{name}_slow.h5", STRIDE)
        write_copy(data, name, directory / f"{name}_keyframes.h5")
        with h5py.File(directory / f"{name}_keyframes.h5", "r+") as file:
            for group in file.values():
                group["gtsummary"] = np.arange(len(group["picks"])) % 16 == 0
    return directory


def run_ridge(files, rate, method="ridge"):
    return vsbench.run(method, datasets=f"tvsum={files}/tvsum_{rate}.h5", folds=2)


def compare_runs(first, second):
    """Return the difference in τ."""
    return get_values(vsbench.compare(first, second, metrics="kendall"), "metric")["difference"]


def get_comparable_signatures(scores):
    return {
        tuple(field for field in text.split("|") if not field.startswith("features:"))
        for text in scores["signature"]
    }


def get_reference_values(scores):
    rows = scores.query("origin == 'reference'")
    return get_values(rows, "method", "video", "metric").to_dict()


def draw_predictions(dataset):
    rng = np.random.default_rng(0)
    return {key: rng.random(example.video.n_steps) for key, example in dataset.items()}


@pytest.mark.parametrize("name", SOURCES)
def test_every_metric_equals_that_of_the_frame_scores_on_the_standard_file(files, name):
    slow, standard = (
        vsbench.load_dataset(name, files / f"{name}_{rate}.h5") for rate in ("slow", "standard")
    )
    step_scores = draw_predictions(slow)
    frame_scores = {
        key: scores.repeat(STRIDE)[: slow[key].video.n_frames]
        for key, scores in step_scores.items()
    }
    expected = vsbench.score(frame_scores, standard, metrics=list(METRICS))
    for predictions in (step_scores, frame_scores):
        assert vsbench.score(predictions, slow, metrics=list(METRICS)).equals(expected)

    key, example = next(iter(standard.items()))
    references = [example.gtscore] if name == "summe" else example.user_scores
    taus = [stats.kendalltau(frame_scores[key][::15], row).statistic for row in references]
    values = get_values(expected, "video", "metric")
    assert values[key, "kendall"] == pytest.approx(np.mean(taus))
    summary = vsbench.keyshots(slow[key].video, step_scores[key])
    f1 = (
        200
        * (example.user_summary & summary).sum(1)
        / (example.user_summary.sum(1) + summary.sum())
    )
    assert values[key, "f1_mean"] == pytest.approx(f1.mean())


@pytest.mark.parametrize("name", SOURCES)
def test_reference_rows_are_equal_for_all_copies(files, name):
    slow, keyframes, standard = (
        vsbench.references(f"{name}={files}/{name}_{rate}.h5", folds=2, tries=2)
        for rate in ("slow", "keyframes", "standard")
    )
    assert slow.equals(standard)
    assert keyframes.equals(standard)


def test_frames_before_the_first_step_get_its_score(data):
    write_copy(data, "summe", "late.h5", STRIDE, first_frame=25)
    dataset = vsbench.load_dataset("summe", "late.h5")
    constant = {key: np.full(example.video.n_steps, 0.5) for key, example in dataset.items()}
    scores = vsbench.score(constant, dataset, metrics="kendall")
    assert set(scores["flag"]) == {"constant"}
    assert not scores["value"].any()


def test_the_whole_clips_file_has_the_standard_files_labels(data, real):
    clips = vsbench.load_dataset("tvsum", data / "tvsum_clips.h5")
    slow, standard = (
        vsbench.score(draw_predictions(dataset), dataset, metrics="kendall")
        for dataset in (clips, real["tvsum"])
    )
    assert set(slow["signature"]) == set(standard["signature"])


def test_runs_at_two_step_rates_share_floors_and_a_ranking_without_the_datasets(files, cli):
    shutil.copytree(files, "data", symlinks=True)
    slow, standard = run_ridge("data", "slow", ["ridge", "random"]), run_ridge("data", "standard")
    assert len(get_comparable_signatures(slow) | get_comparable_signatures(standard)) == 1
    assert get_reference_values(slow) == get_reference_values(standard)
    assert set(slow.query("method == 'ridge'")["features"]) == {"tvsum_slow.h5 at 1.7 s steps"}

    shutil.rmtree("data")
    for score_file in Path("results").glob("*.csv"):
        score_file.unlink()
    names = [f"ridge [features=tvsum_{rate}.h5]" for rate in ("slow", "standard")]
    difference = compare_runs(*names)
    slow_tau, standard_tau = (
        scores.query("method == 'ridge' and metric == 'kendall'")["value"].mean()
        for scores in (slow, standard)
    )
    assert difference == pytest.approx(slow_tau - standard_tau)
    timeline = cli("timeline", "video_5", "--method", names[0], "--format", "csv").table
    expected = get_values(slow, "method", "video", "metric").sort_index()["ridge", "video_5"]
    actual = get_values(timeline.query("method == 'ridge'"), "metric")
    assert actual.to_dict() == pytest.approx(expected[["f1", "kendall"]].to_dict())


def test_the_copy_of_a_training_dataset_is_not_in_the_signature(files):
    signatures = set()
    for rate in ("slow", "keyframes", "standard"):
        datasets = [f"summe={files}/summe_standard.h5", f"tvsum={files}/tvsum_{rate}.h5"]
        scores = vsbench.run("ridge", datasets=datasets, targets="summe", protocol="transfer")
        signatures |= set(scores["signature"])
    assert len(signatures) == 1


def test_a_custom_loop_and_saved_files_share_the_harnesss_ranking(files):
    options = {"datasets": f"tvsum={files}/tvsum_slow.h5"}
    for fold in vsbench.folds(folds=2, **options):
        fold.submit("loop", [video.features[:, 0] for video in fold.test])
    dataset = vsbench.load_dataset("tvsum", files / "tvsum_slow.h5")
    predictions = {key: example.video.features[:, 0] for key, example in dataset.items()}
    vsbench.score(predictions, save="saved", **options)
    run_ridge(files, "standard")
    assert compare_runs("loop", "saved") == 0
    assert np.isfinite(compare_runs("loop", "ridge"))


def test_trials_without_a_grid_open_and_get_one_without_training(files, caplog):
    expected = run_ridge(files, "slow")
    run_ridge(files, "standard")
    shutil.rmtree("results/runs/grids")
    names = [f"ridge [features=tvsum_{rate}.h5]" for rate in ("slow", "standard")]
    with pytest.raises(vsbench.InputError, match="labels"):
        vsbench.compare(*names)
    assert "Repeat the command that made it" in caplog.text

    runs = group_trials_into_runs(open_store(Path("results")))
    [slow_run] = [run for run in runs if run.key.features == "tvsum_slow.h5"]
    loaded = load_run(slow_run, [vsbench.load_dataset("tvsum", files / "tvsum_slow.h5")])
    assert loaded.key.signature == Signature.parse(expected["signature"][0]).unscored

    trial_times = {
        path: path.stat().st_mtime_ns for path in Path("results/runs").glob("*/spec.json")
    }
    assert run_ridge(files, "slow").equals(expected)
    assert trial_times == {path: path.stat().st_mtime_ns for path in trial_times}
    assert np.isfinite(compare_runs(*names))


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_a_damaged_grid_is_reported_and_written_again(files, suffix):
    run_ridge(files, "slow")
    [path] = Path("results/runs/grids").glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(vsbench.InputError, match=f"{path.name} is damaged"):
        vsbench.compare("ridge", "constant")
    run_ridge(files, "slow")
    assert np.isfinite(compare_runs("ridge", "constant"))


def test_a_file_without_frame_level_labels_keeps_its_steps_and_is_flagged(files, cli):
    shutil.copy(files / "tvsum_slow.h5", "tvsum_slow.h5")
    result = cli("run", "--method", "ridge", "--dataset", "tvsum=tvsum_slow.h5", "--folds", 2)
    assert "TVSum (not the standard steps)" in result.out
    assert "Put ydata-tvsum50.mat beside the file" in result.err
    run_ridge(files, "standard")
    with pytest.raises(vsbench.InputError, match="labels"):
        vsbench.compare(*(f"ridge [features=tvsum_{rate}.h5]" for rate in ("slow", "standard")))


def test_nonstandard_importance_scores_are_not_replaced(files):
    shutil.copy(files / "summe_slow.h5", "reversed.h5")
    with h5py.File("reversed.h5", "r+") as file:
        for group in file.values():
            group["gtscore"][:] = group["gtscore"][()][::-1]
    dataset = vsbench.load_dataset("summe", "reversed.h5")
    oracle = {key: example.gtscore for key, example in dataset.items()}
    scores = vsbench.score(oracle, dataset, metrics="kendall")
    assert "copy:scores+steps" in scores["signature"][0]
    assert scores["value"].tolist() == pytest.approx([1] * 4)


@pytest.mark.parametrize(("submitted", "other"), [("keyframes", "standard"), ("slow", "keyframes")])
def test_a_bundle_is_verified_and_ranked_with_or_without_gtsummary(files, cli, submitted, other):
    expected = run_ridge(files, submitted)
    cli("submit", "ridge", "--output", "outbox")
    shutil.rmtree("results")
    cli("verify", "outbox", "--dataset", f"tvsum={files}/tvsum_{other}.h5")
    actual = run_ridge(files, other)
    assert get_comparable_signatures(actual) == get_comparable_signatures(expected)


def test_results_with_gtsummary_in_their_digests_stay_comparable(files, monkeypatch):
    """Format 2 has no grids, so its trials and score files have the digests of the whole file."""
    old_path = shutil.copy(files / "summe_keyframes.h5", "summe.h5")
    options = {"datasets": f"summe={old_path}", "folds": 2}
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
        for module in (standard_steps, evaluation_grid):
            patch.setattr(module, "is_on_grid", lambda example: True)
        old = vsbench.run("ridge", overrides={"penalty": 2}, out="colleague", **options)
        vsbench.run("ridge", overrides={"penalty": 3}, **options)
        dataset = vsbench.load_dataset("summe", old_path)
        vsbench.score(draw_predictions(dataset), dataset, save="saved")
    [score_file] = Path("colleague/results").glob("*.csv")
    shutil.copy(score_file, "results/colleague.csv")

    new = vsbench.run("ridge", **options)
    assert get_comparable_signatures(old) != get_comparable_signatures(new)
    for name in ("ridge [penalty=2.0]", "ridge [penalty=3.0]", "saved"):
        assert np.isfinite(compare_runs("ridge", name))
