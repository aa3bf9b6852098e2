"""`por`, as Apostolidis et al. define it: F1 over the F1 of random scores per frame."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import vsbench
from conftest import get_values
from generated import write_standard_file
from vsbench.store.score_files import read_score_file


@pytest.mark.parametrize("stride", [1, 15, 30])
def test_por_does_not_depend_on_the_step_rate(stride):
    """The budget of 90 frames fits the shot of 90, or the two shots of 45.

    The mean of 45 or more uniform draws is close to 0.5, so random scores always select the two
    short shots. The reference is one of those and the long shot, so their F1 is 2 × 45 / (90 + 135)
    and the long shot's is twice that.
    """
    with h5py.File("mine.h5", "w") as file:
        group = file.create_group("video_1")
        group["n_frames"], group["picks"] = 600, np.arange(0, 600, stride)
        group["change_points"] = [[0, 89], [90, 134], [135, 179], [180, 599]]
        group["user_summary"] = (np.arange(600) < 135)[None].astype(np.float32)
    scores = np.where(np.arange(0, 600, stride) < 90, 1, 0.1)
    table = vsbench.score({"video_1": scores}, vsbench.load_dataset("mine", "mine.h5"))
    assert get_values(table, "metric")[["f1", "por"]].tolist() == pytest.approx([80, 200])


def test_a_format_2_files_por_is_kept_apart():
    datasets = f"mine={write_standard_file('mine.h5')}"
    vsbench.references(datasets=datasets, tries=1, save=True)
    [path] = Path("results").glob("*.csv")
    table = pd.read_csv(path)
    expected = table.query("metric == 'por'")["value"].tolist()
    table.loc[table["metric"] == "por", "value"] = 777
    table["about"] = table["about"].str.replace('"format": 3', '"format": 2')
    table.to_csv(path, index=False)
    assert not any("por" in scores.values for scores in read_score_file(path).scores)

    vsbench.references(datasets=datasets, tries=1, save=True)
    table = pd.read_csv(path)
    assert table.query("metric == 'por'")["value"].tolist() == pytest.approx(expected)
    assert table.query("metric == 'por_per_step'")["value"].tolist() == [777] * len(expected)
    read_score_file(path).check_intact()
