"""Named inputs, from their files to the report tables."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import generated
import vsbench
from outside_methods import Listens, Multimodal

KEYS = [f"video_{number}" for number in range(1, 7)]
MINE = "mine=mine.h5"
LISTENS = "outside_methods:Listens"


@pytest.fixture(autouse=True)
def gtscores(working_directory):
    generated.write_standard_file("mine.h5")
    return {
        key: example.gtscore for key, example in vsbench.load_dataset("mine", "mine.h5").items()
    }


def write_arrays(path, arrays):
    with h5py.File(path, "a") as file:
        for name, values in arrays.items():
            file.pop(name, None)
            file[name] = values
    return path


def make_informative_audio(gtscores, hdf5_path="{}"):
    """Return audio from which `Listens` recovers each video's exact ranking."""
    return {hdf5_path.format(key): np.outer(values, [3, 4]) for key, values in gtscores.items()}


def make_noise(*shape, seed=0):
    return dict(zip(KEYS, np.random.default_rng(seed).random((len(KEYS), *shape)), strict=True))


def get_taus(scores):
    measured = scores[(scores["metric"] == "kendall") & (scores["origin"] == "measured")]
    return measured["value"].tolist()


def plan_trial_ids(method, datasets):
    return set(vsbench.run(method, datasets=datasets, folds=2, dry_run=True)["trial"])


@pytest.mark.parametrize(
    ("file", "hdf5_path", "datasets"),
    [
        ("mine.h5", "{}/audio", MINE),
        ("mine.h5", "{}/features", f"{MINE},audio=mine.h5"),
        ("side.h5", "{}", f"{MINE},audio=side.h5"),
        ("side.h5", "{}", f"{MINE}, audio=side.h5"),
        ("side.h5", "{}/audio", f"{MINE},audio=side.h5"),
        ("side.h5", "{}/features", f"{MINE},audio=side.h5"),
    ],
)
def test_each_video_gets_its_own_input(gtscores, file, hdf5_path, datasets):
    write_arrays(file, make_informative_audio(gtscores, hdf5_path))
    assert get_taus(vsbench.run(Listens, datasets=datasets, folds=2)) == pytest.approx([1] * 6)


@pytest.mark.parametrize("name", ["mosu", "mrhisum"])
def test_the_audio_and_text_files_of_triplesumms_copies_are_found_by_name(name):
    path = generated.write_mr_hisum(Path(), 12, two_files=True, name=name, steps=(30, 40))
    with h5py.File(path) as file:
        audio = make_informative_audio({key: file[key]["gt_score"][()] for key in file})
    write_arrays(f"{name}_feat_audio_ast.h5", audio)
    write_arrays(f"{name}_feat_text_roberta.h5", audio)
    assert get_taus(vsbench.run(Listens, data=".", targets=name)) == pytest.approx([1] * 4)
    scores = vsbench.run("ridge-plus", data=".", targets=name)
    assert set(scores[scores["method"] == "ridge-plus"]["inputs"]) == {"audio+text"}


@pytest.mark.parametrize("shape", [(5,), (1, 5)])
def test_a_network_gets_one_vector_for_a_video_beside_rows_for_its_steps(shape):
    class Checked(Multimodal):
        def loss(self, output, batch):
            assert batch.inputs["text"].shape == (len(output), 5)
            assert batch.inputs["flow"].shape == (len(output), 40, 3)
            return super().loss(output, batch)

    inputs = {
        "text": write_arrays("text.h5", make_noise(*shape)),
        "flow": write_arrays("flow.h5", make_noise(40, 3)),
    }
    mine = vsbench.load_dataset("mine", "mine.h5", inputs=inputs)
    scores = vsbench.run(Checked, datasets=mine, folds=2, epochs=1, overrides={"batch_size": 2})
    assert len(get_taus(scores)) == 6


def test_only_declared_inputs_enter_a_trial():
    write_arrays("audio.h5", make_noise(40, 2))
    write_arrays("flow.h5", make_noise(40, 2))
    both = f"{MINE},audio=audio.h5,flow=flow.h5"
    visual_trials, audio_trials = (
        plan_trial_ids("ridge", MINE),
        plan_trial_ids(Listens, f"{MINE},audio=audio.h5"),
    )
    assert (plan_trial_ids("ridge", both), plan_trial_ids(Listens, both)) == (
        visual_trials,
        audio_trials,
    )
    any_input_trials = plan_trial_ids("ridge-plus", both)
    write_arrays("flow.h5", make_noise(40, 2, seed=1))
    assert plan_trial_ids(Listens, both) == audio_trials
    assert not plan_trial_ids("ridge-plus", both) & any_input_trials
    write_arrays("audio.h5", make_noise(40, 2, seed=1))
    assert not plan_trial_ids(Listens, both) & audio_trials

    write_arrays("mine.h5", {f"{key}/audio": values for key, values in make_noise(40, 2).items()})
    assert (plan_trial_ids("ridge", MINE), plan_trial_ids(Listens, MINE)) == (
        visual_trials,
        audio_trials,
    )


@pytest.mark.parametrize(
    ("last", "expected_text"),
    [
        (None, "video_6"),
        (np.ones((39, 2)), "each of the video's 40 steps"),
        (np.ones((2, 40)), "each of the video's 40 steps"),
        (np.ones((40, 3)), "differs in shape"),
        (np.ones(2), "differs in shape"),
        (np.full((40, 2), np.nan), "NaN"),
        ("some words", "video_6"),
    ],
)
def test_a_missing_or_misaligned_input_is_refused_before_training(
    get_cli_error, last, expected_text
):
    arrays = make_noise(40, 2) | {"video_6": last}
    write_arrays("audio.h5", {key: values for key, values in arrays.items() if values is not None})
    run = ["run", "--method", "ridge", "--method", LISTENS, "--folds", 2, "--dataset"]
    assert expected_text in get_cli_error(*run, f"{MINE},audio=audio.h5")
    assert not Path("results").exists()


def test_an_input_that_is_not_given_is_refused(get_cli_error):
    assert "audio=FILE" in get_cli_error("run", "--method", LISTENS, "--dataset", MINE)


def test_an_invalid_inputs_declaration_gets_a_helpful_message(caplog):
    class Commaless(Listens):
        inputs = "audio"

    class Undeclared(Listens):
        inputs = ()

    datasets = f"{MINE},audio={write_arrays('audio.h5', make_noise(40, 2))}"
    with pytest.raises(vsbench.InputError, match=r'inputs = \("audio",\)'):
        vsbench.run(Commaless, datasets=datasets)
    with pytest.raises(vsbench.TrialsFailed):
        vsbench.run(Undeclared, datasets=datasets, folds=2)
    assert "names it in `inputs`" in caplog.text


class VideoFileMethod(vsbench.Method):
    """Zero-shot: reads the scores from the video file, and inverts them for one title."""

    needs_features = False

    def predict(self, video):
        scores = np.array(json.loads(video.path.read_text()))
        return 1 - scores if video.title == "À l'envers" else scores


def test_a_zero_shot_method_gets_each_videos_title_and_file(gtscores):
    Path("clips").mkdir()
    for key, values in gtscores.items():
        Path(f"clips/{key}.mp4").write_text(json.dumps(values.tolist()))
    write_arrays("mine.h5", {"video_2/title": "À l'envers", "video_3/video_name": "My_Clip"})
    datasets = f"{MINE},videos=clips"
    with pytest.raises(vsbench.InputError, match="no video file named My_Clip"):
        vsbench.run(VideoFileMethod, datasets=datasets, folds=2)
    Path("clips/video_3.mp4").rename("clips/my clip.MOV")
    assert sorted(
        get_taus(vsbench.run(VideoFileMethod, datasets=datasets, folds=2))
    ) == pytest.approx([-1, 1, 1, 1, 1, 1])
    before = plan_trial_ids(VideoFileMethod, datasets)
    Path("clips/video_1.mp4").write_text("[]")
    assert not plan_trial_ids(VideoFileMethod, datasets) & before


def test_demo_check_and_profile_generate_synthetic_inputs(cli):
    method = "outside_methods:Multimodal"
    run = ["run", "--demo", "--target", "tvsum", "--folds", 2, "--epochs", 1]
    assert "visual+flow+text" in cli(*run, "--method", method).out
    cli("methods", "check", LISTENS)
    costs = vsbench.profile(Multimodal, 8, width=4)
    assert costs[costs["metric"] == "params"]["value"].tolist() == [3 * (4 + 1)]


def test_a_multimodal_run_is_ranked_and_tested_against_its_visual_only_run(gtscores):
    write_arrays(
        "mine.h5", {f"{key}/features": values for key, values in make_noise(40, 8).items()}
    )
    write_arrays("audio.h5", make_informative_audio(gtscores))
    for datasets in (MINE, f"{MINE},audio=audio.h5"):
        vsbench.run("ridge-plus", datasets=datasets, folds=2)
    rows = vsbench.leaderboard(metrics="kendall").data
    ranked = rows[(rows["metric"] == "kendall") & rows["rank"].notna()].sort_values("rank")
    assert ranked["inputs"].tolist() == ["audio", ""]
    tested = vsbench.compare("ridge-plus [inputs=audio]", "ridge-plus", metrics="kendall")
    assert tested.set_index("metric")["value"]["difference"] > 0.5


class Blind(Listens):
    needs_features = False


def test_the_column_says_what_each_method_read(cli, gtscores):
    write_arrays("audio.h5", make_informative_audio(gtscores))
    methods = ["--method", "ridge", "--method", LISTENS, "--method", "test_named_inputs:Blind"]
    run = ["run", *methods, "--dataset", f"{MINE},audio=audio.h5", "--folds", 2]
    for command in (run, ["leaderboard"]):
        cells = dict(re.findall(r"(ridge|Listens|Blind) +([a-z+]+)  ", cli(*command).out))
        assert cells == {"ridge": "visual", "Listens": "visual+audio", "Blind": "audio"}


def test_a_profile_takes_the_datasets_inputs_and_gives_that_run_its_cost():
    write_arrays("audio.h5", {key: np.random.default_rng(0).random((40, 5)) for key in KEYS})
    for datasets in (MINE, f"{MINE},audio=audio.h5"):
        vsbench.run("ridge-plus", datasets=datasets, folds=2)
        costs = vsbench.profile("ridge-plus", datasets=datasets).set_index("metric")
        assert set(costs["config"]) == {"inputs=audio" if "audio" in datasets else ""}
    table = vsbench.leaderboard().tables[0]
    column = table.header.index("Parameters")
    alone, with_audio = sorted(row[column].value for row in table.row_groups[0].cells)
    assert alone < with_audio == costs["value"]["params"]


def write_method_file(inputs, prediction):
    lines = ["import vsbench", "class M(vsbench.Method):", f"    inputs = {inputs}"]
    lines += ["    def predict(self, video):", f"        return {prediction}"]
    Path("m.py").write_text("\n".join(lines))
    return "m.py:M"


@pytest.mark.parametrize("command", [["methods", "check"], ["run", "--dataset", MINE, "--method"]])
def test_an_input_that_no_file_could_supply_is_refused_at_once(get_cli_error, command):
    assert "such as text" in get_cli_error(*command, write_method_file(("title",), None))


def test_a_failed_check_reports_the_line_and_the_synthetic_shapes_once(cli):
    method = write_method_file(("audio", "text"), "video.inputs['text'][0, 0]")
    printed = " ".join(cli("methods", "check", method, code=1).out.split())
    assert printed.count("m.py, line 5: IndexError") == 1
    assert "audio as 16 values for each step, text as 16 values for each video" in printed


def test_a_run_is_tested_against_the_floors_under_the_name_that_made_it():
    method = write_method_file((), "abs(video.features[:, 0])")
    vsbench.run(method, datasets=MINE, folds=2)
    assert vsbench.compare(method)["versus"].unique().tolist() == [
        "random",
        "constant",
        "position",
        "no-features",
    ]
