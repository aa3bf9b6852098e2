"""A stored result is shown only for the code and the data that made it."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import vsbench
from conftest import get_values
from generated import copy_videos, edit_array, write_standard_file
from project import (
    MINE,
    OPTIONS,
    TASK,
    get_leaderboard_values,
    run_method,
    write_helper,
    write_method,
    write_project,
)

pytestmark = pytest.mark.usefixtures("no_charts", "new_worker")

TRANSFER = {"protocol": "transfer", "datasets": ["clips=clips.h5", "more=more.h5"], "folds": None}


@pytest.fixture(autouse=True)
def create_project(working_directory):
    write_project()


def reverse_array(name, file="clips.h5"):
    edit_array(file, "video_2", name, lambda array: array[..., ::-1])


def add_video():
    other = write_standard_file("other.h5", videos=1, steps=20, width=4, seed=5)
    copy_videos(other, "clips.h5", {"video_7": "video_1"})


def remove_video():
    with h5py.File("clips.h5", "r+") as file:
        del file["video_6"]


EDITS = {
    "method": (lambda: write_method(power=0.01), "older code"),
    "helper": (lambda: write_helper(1), "older code"),
    "features": (lambda: reverse_array("features"), "older data"),
    "gtscore": (lambda: reverse_array("gtscore"), "older data"),
    "another video": (add_video, "older data"),
    "a video less": (remove_video, "older data"),
}


@pytest.mark.parametrize("component", EDITS)
def test_an_edit_marks_the_row_at_once_and_its_undoing_unmarks_it(component):
    (change, mark), before = EDITS[component], run_method()
    change()
    assert get_leaderboard_values() == {f"Mine ({mark})": before}
    after = run_method()
    assert after != before
    assert get_leaderboard_values()["Mine"] == after
    write_project()
    assert get_leaderboard_values()["Mine"] == before


def test_an_edit_that_affects_no_result_marks_nothing():
    before = run_method()
    write_method(tail='\n    name = "Shown"  # and a comment\n')
    write_standard_file("clips.h5", videos=6, steps=20, width=4)
    assert get_leaderboard_values() == {"Mine": before}
    Path("clips.h5").unlink()
    Path("mine.py").unlink()
    assert get_leaderboard_values() == {"Mine": before}


def test_a_copied_project_is_checked_against_its_own_files(tmp_path_factory, monkeypatch):
    before, copy = run_method(), shutil.copytree(".", tmp_path_factory.mktemp("elsewhere") / "copy")
    write_method(power=3)
    monkeypatch.chdir(copy)
    assert get_leaderboard_values() == {"Mine": before}
    reverse_array("gtscore")
    assert get_leaderboard_values() == {"Mine (older data)": before}


def test_a_dataset_that_was_damaged_since_does_not_stop_the_leaderboard():
    before = run_method()
    Path("clips.h5").write_bytes(b"half a download")
    assert get_leaderboard_values() == {"Mine (older data)": before}


def test_without_run_index_or_score_file_both_versions_are_shown_with_distinct_titles(
    get_cli_error,
):
    expected = {run_method()}
    write_method(power=3)
    latest = run_method()
    expected.add(latest)
    Path("results/runs/.current/ledger.json").write_text("{")
    assert "It holds no results: delete it" in get_cli_error("leaderboard")
    shutil.rmtree("results/runs/.current")
    assert get_leaderboard_values() == {"Mine": latest}
    next(Path("results").glob("*.csv")).unlink()
    assert set(get_leaderboard_values().values()) == expected
    assert all(title.startswith("Mine [code=") for title in get_leaderboard_values())


def test_a_variant_of_other_code_marks_a_row_only_where_both_are_ranked():
    run_method()
    write_method(power=3)
    Path("gain.toml").write_text('title = "Gain"\nvary = { gain = [2] }')
    vsbench.study("gain.toml", MINE, **TASK)
    shutil.rmtree("results/runs")  # as in a clone
    assert "Mine" in get_leaderboard_values()
    titles = get_leaderboard_values(variants=True)
    assert [title for title in titles if "code=" not in title] == ["Mine"]
    assert len(titles) > 1


@pytest.mark.parametrize("location", ["the annotation table", "the file"])
def test_corrected_scores_of_annotators_reach_every_table(location):
    def write_annotations(flipped):
        lines = []
        with h5py.File("clips.h5", "r+") as file:
            for key, group in file.items():
                scores = 1 + np.repeat((group["gtscore"][()] * 5).astype(int), 15)
                scores = 6 - scores if flipped else scores
                lines += [f"id_{key}\tVT\t{','.join(map(str, scores))}\n"] * 2
                if location == "the file":
                    group.require_dataset("user_scores", (2, 300), int)[:] = scores
        if location != "the file":
            Path("ydata-tvsum50-anno.tsv").write_text("".join(lines))

    write_annotations(flipped=True)
    wrong = run_method(datasets="tvsum=clips.h5")
    write_annotations(flipped=False)
    right = run_method(datasets="tvsum=clips.h5")
    assert right == pytest.approx(-wrong)
    assert right > 0.3
    assert get_leaderboard_values() == {"Mine": right}


def test_no_row_mixes_versions_across_protocols():
    write_standard_file("more.h5", videos=4, steps=20, width=4, seed=1)
    run_method()
    old = run_method(targets="clips", **TRANSFER)
    write_method(power=3)
    new = run_method()
    text = vsbench.render(vsbench.leaderboard(), "markdown")
    both = [line for line in text.splitlines() if f"{old:.3f}" in line and f"{new:.3f}" in line]
    assert not both
    assert any(f"{old:.3f}" in line and "(older code)" in line for line in text.splitlines())
    assert get_leaderboard_values() == {"Mine": new, "Mine (older code)": old}


def test_a_config_from_older_code_is_marked_in_tables_and_tests(cli):
    old = run_method(overrides={"gain": 2})
    write_method(power=3)
    new = run_method()
    assert get_leaderboard_values() == {"Mine": new, "Mine [gain=2.0] (older code)": old}
    for form in ("table", "csv", "latex"):
        assert "older code" in cli("compare", "Mine", "Mine [gain=2.0]", "--format", form).out


def test_a_method_that_was_not_run_on_the_edited_data_is_marked():
    old = run_method("ridge")
    reverse_array("features")
    new = run_method()
    assert get_leaderboard_values() == {"Mine": new, "ridge (older data)": old}


def test_two_files_for_one_dataset_are_two_runs_and_not_two_versions():
    reverse_array("features", shutil.copy("clips.h5", "other.h5"))
    expected = {run_method(), run_method(datasets="clips=other.h5")}
    assert set(get_leaderboard_values().values()) == expected
    assert "older" not in "".join(get_leaderboard_values())


def test_classes_of_one_name_and_file_name_in_two_directories_are_two_methods(monkeypatch):
    out, expected = Path.cwd(), set()
    for power in (1, 3):
        (out / str(power)).mkdir()
        monkeypatch.chdir(out / str(power))
        write_method(power)
        write_helper()
        expected.add(run_method(out=out, datasets="clips=../clips.h5"))
    monkeypatch.chdir(out)
    assert set(get_leaderboard_values().values()) == expected
    shutil.rmtree("results/runs")
    assert set(get_leaderboard_values().values()) == expected


def get_sweep_f1(cli, *options):
    table = cli("study", "budget", "--method", MINE, *options, "--format", "csv").table
    rows = table.query("method == 'Mine' and metric == 'f1' and case == 'budget=0.3'")
    return rows["value"].item()


@pytest.mark.parametrize("component", ["method", "helper", "features"])
def test_the_budget_study_sweeps_the_method_and_data_as_they_are_now(cli, component):
    before = run_method(metric="f1", budget=0.3)
    assert get_sweep_f1(cli, *OPTIONS) == before
    EDITS[component][0]()
    assert get_sweep_f1(cli, *OPTIONS) == run_method(metric="f1", budget=0.3, out="fresh") != before


def test_the_budget_study_uses_the_requested_splits(cli):
    Path("split.json").write_text(
        '{"train_keys": ["video_1", "video_2", "video_3"], "test_keys": ["video_5", "video_6"]}'
    )
    other = run_method(metric="f1", budget=0.3)
    expected = run_method(metric="f1", budget=0.3, splits="split.json", folds=None, out="fresh")
    assert get_sweep_f1(cli, *OPTIONS[:2], "--splits", "split.json") == expected != other


def test_the_budget_study_does_not_sweep_a_replaced_checkpoint(cli):
    Path("mine.py").write_text(
        "import numpy as np, vsbench\n"
        "class Mine(vsbench.Method):\n"
        "    class Config(vsbench.Method.Config):\n"
        "        weights: str = 'w' + '.npy'\n"
        "    def predict(self, video):\n"
        "        return video.features @ np.load(self.config.weights)\n"
    )
    np.save("w.npy", np.eye(4)[0])
    before = run_method(metric="f1", budget=0.3)
    np.save("w.npy", np.eye(4)[1])
    assert get_sweep_f1(cli, *OPTIONS) == run_method(metric="f1", budget=0.3, out="fresh") != before


MUTATING_METHOD = """
import numpy as np
import torch
import vsbench

def mutate(video):
    torch.from_numpy(video.features).mul_(-1).add_(7)
    video.shots[:] = video.shots[::-1]
    video.picks[:] = 0

class Mutator(vsbench.Method):
    def fit(self, examples):
        for example in [*examples, *getattr(self, "validation", ())]:
            y = example.gtscore
            y -= y.mean()
            y *= -1
            example.user_summary[:] = ~example.user_summary
            if {videos}:
                mutate(example.video)
        examples.clear()

    def predict(self, video):
        scores = np.arange(video.n_steps) % 7
        if {videos}:
            mutate(video)
        return scores
"""


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("videos", [False, True], ids=["labels", "videos too"])
def test_a_method_that_mutates_its_examples_affects_no_other_result(videos):
    shutil.copy("clips.h5", "untouched.h5")
    clean = vsbench.load_dataset("clips", "untouched.h5")
    ridge = vsbench.run("ridge", datasets="clips=untouched.h5", folds=2, out="fresh")
    unmodified = vsbench.score({key: np.arange(20) % 7 for key in clean}, clean)
    Path("mutator.py").write_text(MUTATING_METHOD.format(videos=videos))
    actual = get_values(
        vsbench.run(["mutator.py:Mutator", "ridge"], **TASK), "method", "video", "metric"
    )
    for name, table in (("ridge", ridge.query("method == 'ridge'")), ("Mutator", unmodified)):
        expected = get_values(table.query("metric != 'por'"), "video", "metric").to_dict()
        assert {key: actual[name, *key] for key in expected} == pytest.approx(expected)
    assert get_leaderboard_values()["ridge"] == run_method(
        "ridge", datasets="clips=untouched.h5", out="fresh"
    )


def test_a_network_that_mutates_a_batchs_videos_affects_no_other_epoch():
    from outside_methods import Network

    class Shifts(Network):
        def loss(self, output, batch):
            with Path("seen.txt").open("a") as seen:
                print(batch.videos[0].shots[0, 1], file=seen)
            batch.videos[0].shots[:, 1] += 1
            return super().loss(output, batch)

    run_method(Shifts, epochs=3)
    assert set(Path("seen.txt").read_text().split()) == {"29"}
