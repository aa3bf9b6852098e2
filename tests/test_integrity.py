"""Results are not lost, and damaged results are reported instead of ranked."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import vsbench
from project import (
    get_leaderboard_rows,
    get_leaderboard_values,
    list_trial_directories,
    run_method,
    write_method,
    write_project,
)

pytestmark = pytest.mark.usefixtures("no_charts", "new_worker")


@pytest.fixture(autouse=True)
def create_project(working_directory):
    write_project()


def delete_store():
    shutil.rmtree("results/runs")


def get_score_file():
    [file] = Path("results").glob("*.csv")
    return file


def zero_predictions(directory):
    file = directory / "predictions.safetensors"
    arrays = safetensors.numpy.load_file(file)
    safetensors.numpy.save_file({key: np.zeros_like(array) for key, array in arrays.items()}, file)


def copy_other_folds_labels(directory):
    for other in list_trial_directories():
        if (other / "labels.npz").read_bytes() != (directory / "labels.npz").read_bytes():
            shutil.copy(other / "labels.npz", directory)
            return


CORRUPTIONS = {
    "zeroed predictions": (zero_predictions, "predictions.safetensors"),
    "empty labels": (lambda directory: (directory / "labels.npz").write_bytes(b""), "labels.npz"),
    "another fold's labels": (copy_other_folds_labels, "labels.npz"),
    "no labels": (lambda directory: (directory / "labels.npz").unlink(), "labels.npz"),
    "empty result": (lambda directory: (directory / "result.json").write_bytes(b""), "result.json"),
    "a list for a spec": (
        lambda directory: (directory / "spec.json").write_text("[]"),
        "spec.json",
    ),
}


@pytest.mark.parametrize("case", CORRUPTIONS)
def test_a_damaged_trial_is_named_and_the_suggested_remedy_repairs_it(get_cli_error, case):
    before, directory, (corrupt, file) = (
        run_method(),
        list_trial_directories()[0],
        CORRUPTIONS[case],
    )
    corrupt(directory)
    assert f"{directory.name}/{file} is damaged" in get_cli_error("leaderboard")
    shutil.rmtree(directory)
    assert run_method() == get_leaderboard_values()["Mine"] == before


def test_a_modified_spec_is_reported_as_damaged(get_cli_error):
    run_method()
    file = list_trial_directories()[0] / "spec.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"seed": 1}))
    assert "spec.json is damaged" in get_cli_error("leaderboard")


ROW_LOSSES = {
    "one row": lambda lines: lines[:5] + lines[6:],
    "a run's first row": lambda lines: lines[:1] + lines[2:],
    "a video": lambda lines: [line for line in lines if ",video_3," not in line],
    "a fold": lambda lines: [line for line in lines if ",0,2,video" not in line],
    "a seed": lambda lines: [
        line for line in lines if ",1,1,v" not in line and ",1,2,v" not in line
    ],
    "its end": lambda lines: lines[:20],
    "half a line": lambda lines: [*lines[:20], lines[20][:-25]],
    "all but the header": lambda lines: lines[:1],
    "everything": lambda lines: [],
}


@pytest.mark.parametrize("case", ROW_LOSSES)
def test_a_score_file_that_lost_rows_is_not_ranked(get_cli_error, case):
    run_method("ridge", folds=3)
    [other] = Path("results").glob("*.csv")
    run_method(seeds=2)
    delete_store()
    [file] = set(Path("results").glob("*.csv")) - {other}
    file.write_text("".join(ROW_LOSSES[case](file.read_text().splitlines(keepends=True))))
    assert file.name in get_cli_error("leaderboard")


def test_repeating_the_run_repairs_a_score_file():
    before, intact_text = run_method(), get_score_file().read_text()
    get_score_file().write_text("".join(intact_text.splitlines(keepends=True)[:20]))
    assert get_leaderboard_values() == {"Mine": before}
    run_method()
    assert get_score_file().read_text() == intact_text


@pytest.mark.parametrize("rewrite", ["crlf", "bom", "sorted"])
def test_a_score_file_rewritten_by_another_program_is_read(rewrite):
    before = run_method(seeds=2)
    delete_store()
    header, *lines = get_score_file().read_text().splitlines()
    end = "\r\n" if rewrite == "crlf" else "\n"
    text = end.join([header, *(sorted(lines, reverse=True) if rewrite == "sorted" else lines), ""])
    get_score_file().write_bytes(text.encode("utf-8-sig" if rewrite == "bom" else "utf-8"))
    assert get_leaderboard_values() == pytest.approx({"Mine": before})


def test_a_store_hides_no_score_file():
    expected = {"Mine": run_method(), "Mine [gain=2.0]": run_method(overrides={"gain": 2})}
    delete_store()
    vsbench.run("ridge", demo=True, targets="summe", folds=2)
    assert get_leaderboard_values() == expected
    expected["ridge"] = run_method("ridge")
    assert get_leaderboard_values() == expected
    written = pd.read_csv("reports/leaderboard.csv").query("origin == 'measured'")
    assert set(written["method"]) == {"Mine", "ridge"}


@pytest.mark.parametrize("store", ["kept", "deleted"])
def test_a_run_with_one_seed_keeps_the_other_seeds(store):
    before = run_method(seeds=3)
    if store == "deleted":
        delete_store()
    assert run_method() != before
    assert set(pd.read_csv(get_score_file()).query("method == 'Mine'")["seed"]) == {0, 1, 2}
    assert get_leaderboard_rows()[["seeds", "value"]].to_numpy().tolist() == [[3, before]]


def test_two_classes_of_one_name_both_stay():
    expected = {}
    for file, power in (("lstm.py", 1), ("conv.py", 3)):
        write_method(power, file, name="Model")
        expected[f"Model [from={file}:Model]"] = run_method(f"{file}:Model")
    assert get_leaderboard_values() == expected
    delete_store()
    assert get_leaderboard_values() == expected


@pytest.mark.parametrize(
    ("requested_name", "name"),
    [("mine\r", "mine"), ("a\r\nb", "a b"), ('=a,"b"', '=a,"b"'), ("NA", "NA")],
)
def test_any_name_for_saved_predictions_leaves_the_score_file_valid(requested_name, name):
    clips = vsbench.load_dataset("clips", "clips.h5")
    for save in ("first", requested_name, "last"):
        vsbench.score({key: example.gtscore for key, example in clips.items()}, clips, save=save)
    delete_store()
    assert get_leaderboard_values() == pytest.approx(dict.fromkeys(["first", name, "last"], 1))
