"""A method without `fit` predicts each video once, and never reuses a wrong prediction."""

import json
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import vsbench
from conftest import ROOT, require
from generated import write_standard_file
from probes import TASK, format_method, probe_project, run_probe, write_file  # noqa: F401
from test_docs import CODE_BLOCK
from test_run import list_trials
from vsbench.methods.seeding import have_generators_advanced, seed_generators

VIDEO_COUNT = 4
HEADER = """
import os, random, numpy as np
from pathlib import Path

def count_call(name):
    with open("calls.log", "a") as file:
        print(name, file=file)
"""
COUNTED_EXAMPLE = f"""{HEADER}
import ask

class Counted(ask.Ask):
    def ask_model(self, prompts):
        count_call(prompts[0])
        return [len(prompt) for prompt in prompts]
"""


def write_method(expression="1", body=""):
    write_file("m.py", format_method(f"count_call(video.id)\n{expression}", HEADER, body))


def pop_calls():
    """Return how often each name was counted since the last call."""
    log = Path("calls.log")
    calls = Counter(log.read_text().splitlines() if log.exists() else [])
    log.unlink(missing_ok=True)
    return calls


def count_run_calls(**options):
    vsbench.run("m.py:M", **TASK | options)
    return pop_calls().total()


def read_example():
    blocks = CODE_BLOCK.findall((ROOT / "docs/adding-a-method.md").read_text())
    [source] = [text for _, title, text in blocks if title == "ask.py"]
    return source


def test_the_example_is_called_50_times_for_tvsum_over_three_seeds_and_two_split_files(data):
    assert len(read_example().splitlines()) < 30
    write_file("ask.py", read_example())
    write_file("counted.py", COUNTED_EXAMPLE)
    dataset = f"tvsum={data / 'tvsum_captions.h5'},captions={data / 'tvsum_captions.json'}"
    for splits in ("splits/dsnet_tvsum.yml", "splits/csta_TVSum_splits.txt"):
        vsbench.run("counted.py:Counted", datasets=dataset, splits=data / splits, seeds=3)
    assert len(list_trials()) == 30
    assert list(pop_calls().values()) == [1] * 50

    captions = json.loads((data / "tvsum_captions.json").read_text())
    for key, scores in list_trials()[0].load_predictions().items():
        assert len(set(scores - [len(caption) for caption in captions[key]])) == 1


def test_the_example_returns_the_models_probability_of_yes():
    import torch

    example = {}
    exec(read_example(), example)
    try:
        tokenizer, model = example["load_model"]()
    except OSError as error:
        require(False, str(error))
    captions = ("a dog runs in a park", "a man changes the tire of a car", "a dog runs in a park")
    video = SimpleNamespace(title="How to change a tire", inputs={"captions": captions})
    expected = []
    for caption in captions:
        prompt = tokenizer(f'Is "{caption}" about "{video.title}"?', return_tensors="pt")
        yes, no = (
            torch.exp(-model(**prompt, labels=torch.tensor([tokenizer.encode(word)[:1]])).loss)
            for word in ("yes", "no")
        )
        expected.append((yes / (yes + no)).item())
    assert example["Ask"]().predict(video) == pytest.approx(expected, abs=1e-4)


def test_protocols_and_selection_rules_share_predictions_and_load_no_model_for_them(caplog):
    caplog.set_level("INFO", "vsbench")
    write_standard_file("other.h5", videos=3, steps=25, width=4, seed=1)
    write_method("video.features[0, 0] ** 2", "def __init__(self, *arguments):\n    count_call('')")
    vsbench.run("m.py:M", **TASK | {"select": "validation", "seeds": 2})
    assert {count for name, count in pop_calls().items() if name} == {1}
    assert "all seeds share its predictions" in caplog.text
    datasets = ["clips=clips.h5", "other=other.h5"]
    transfer = {"protocol": "transfer", "datasets": datasets, "targets": "clips", "folds": None}
    assert count_run_calls(**transfer) == 0

    dataset = vsbench.load_dataset("clips", "clips.h5")
    for trial in list_trials():
        assert (trial.result.validation_score is None) == (not trial.spec.validation)
        for key, scores in trial.load_predictions().items():
            assert set(scores) == {dataset[key].video.features[0, 0] ** 2}


@pytest.mark.parametrize(
    ("expression", "body", "expected_count"),
    [
        ("self.runtime.seed % 1000", "", 2),
        ("random.random()", "", 2),
        ("self.value", "value = np.random.rand()", 2),
        ("self.value", "def __init__(self, *arguments):\n    self.value = random.random()", 2),
        ("np.random.default_rng().random()", "stochastic = True", 2),
        ("random.random() + 1", "stochastic = False", 1),
    ],
    ids=["runtime", "predict", "import", "init", "declared", "denied"],
)
def test_each_seed_of_a_stochastic_method_has_its_own_predictions(expression, body, expected_count):
    write_method(expression, body)
    assert count_run_calls(seeds=2) == expected_count * VIDEO_COUNT
    predictions = (trial.load_predictions() for trial in list_trials())
    values = {float(videos["video_1"][0]) for videos in predictions if "video_1" in videos}
    assert len(values) == expected_count


def test_a_draw_from_any_global_generator_is_detected():
    import torch

    for draw in (np.random.standard_normal, lambda: torch.rand(1)):
        seed_generators(7)
        assert not have_generators_advanced(7)
        draw()
        assert have_generators_advanced(7)


@pytest.mark.parametrize("name", ["fit", "train"])
def test_a_method_that_sees_training_videos_shares_nothing(name):
    body = f"learns = False\ndef {name}(self, *arguments):\n    return super().{name}(*arguments)"
    write_method(body=body)
    assert count_run_calls(seeds=2) == 2 * VIDEO_COUNT


def test_a_fit_that_is_assigned_at_run_time_is_refused(caplog):
    write_method(body="def __init__(self, *arguments):\n    self.fit = print")
    with pytest.raises(vsbench.TrialsFailed):
        count_run_calls()
    assert "assigns `fit`" in caplog.text


def test_an_interrupted_run_loses_one_video():
    write_method("video.key != 'video_4' or Path('results/runs/resume').exists() or os._exit(1)")
    with pytest.raises(vsbench.TrialsFailed):
        count_run_calls()
    Path("results/runs/resume").touch()  # the store's files are no dependency
    vsbench.run("m.py:M", **TASK)
    assert pop_calls() == {f"clips/video_{number}": 1 + (number == 4) for number in range(1, 5)}


def test_parallel_jobs_predict_each_video_once():
    write_method("import time\ntime.sleep(0.2) or 1")
    assert count_run_calls(seeds=3, jobs=3) == VIDEO_COUNT


def test_only_a_changed_video_is_predicted_again():
    write_method("video.features[0, 0] ** 2")
    count_run_calls()
    with h5py.File("clips.h5", "r+") as file:
        file["video_1/features"][0, 0] += 1
        file["video_2/title"] = "A new title"
        file["video_3/gtscore"][0] /= 2
    vsbench.run("m.py:M", **TASK)
    assert pop_calls() == {"clips/video_1": 1, "clips/video_2": 1}


def test_a_run_that_only_reused_predictions_has_their_dependencies():
    write_method("Path('value.txt').read_text()")
    write_file("value.txt", 1)
    count_run_calls()
    assert count_run_calls(folds=4) == 0
    write_file("value.txt", 2)
    assert set(vsbench.list_runs()["state"]) == {"older code"}
    assert run_probe(folds=4) == (2, True)
    assert pop_calls().total() == VIDEO_COUNT
    write_file("value.txt", 1)
    assert run_probe(folds=3) == (1, True)
    assert not pop_calls()


def test_a_prediction_during_which_a_dependency_changed_is_not_stored():
    edit = "os.system('echo 2 > w.tmp; mv w.t?p w.txt')"
    write_method(f"value = open('w.txt').read()\n{edit}\nvalue")
    write_file("w.txt", 1)
    with pytest.raises(vsbench.TrialsFailed):
        count_run_calls()
    files = Path("results/runs/predictions").rglob("*.json")
    assert [json.loads(file.read_text())["scores"][0] for file in files] == [2, 2]


def test_force_version_and_a_lost_manifest_predict_each_video_once_more():
    write_method()
    count_run_calls()
    assert count_run_calls(force=True, seeds=2) == VIDEO_COUNT
    assert count_run_calls(folds=4, keep_weights=True) == 0
    shutil.rmtree("results/runs/dependencies")
    assert count_run_calls(folds=3) == VIDEO_COUNT
    write_method(body="version = 2")
    assert count_run_calls() == VIDEO_COUNT


def test_predictions_are_removed_with_the_last_run_that_uses_them(cli):
    write_method()
    count_run_calls()
    count_run_calls(folds=4)
    first_id, second_id = vsbench.list_runs()["id"]
    assert "stored prediction" not in cli("runs", "remove", first_id, "--yes").out
    assert len(list(Path("results/runs/predictions").rglob("*.json"))) == VIDEO_COUNT
    assert "its 4 stored predictions" in cli("runs", "remove", second_id, "--yes").out
    assert count_run_calls() == VIDEO_COUNT


@pytest.mark.parametrize(
    ("change", "message"), [({"scores": [0]}, "is damaged"), ({"format": 2}, "newer vsbench")]
)
def test_an_unreadable_prediction_is_an_error_and_is_kept(change, message, caplog):
    write_method()
    count_run_calls()
    file = next(Path("results/runs/predictions").rglob("*.json"))
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(vsbench.TrialsFailed):
        count_run_calls(folds=4)
    assert f"{file} " in caplog.text
    assert message in caplog.text
    assert pop_calls().total() == 0
