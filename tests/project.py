"""A researcher's project: a cheap method, its helper module and a tiny synthetic dataset."""

from pathlib import Path

import vsbench
from generated import write_standard_file

METHOD = """
import numpy as np
import vsbench
from helper import COLUMN

class {name}(vsbench.Method):
    class Config(vsbench.Method.Config):
        gain: float = 1

    def fit(self, examples):
        self.shift = float(np.mean([example.gtscore[:3] for example in examples]))

    def predict(self, video):
        noise = np.random.default_rng(self.runtime.seed).random(video.n_steps)
        signal = video.features[:, COLUMN] + self.shift * video.features[:, 3]
        return self.config.gain * signal ** {power} + 0.1 * noise
"""
MINE = "mine.py:Mine"
TASK = {"datasets": "clips=clips.h5", "folds": 2}
OPTIONS = ("--dataset", "clips=clips.h5", "--folds", 2)


def write_method(power=1, file="mine.py", name="Mine", tail=""):
    Path(file).write_text(METHOD.format(name=name, power=power) + tail)


def write_helper(column=0):
    Path("helper.py").write_text(f"COLUMN = {column}\n")


def write_project():
    write_method()
    write_helper()
    write_standard_file("clips.h5", videos=6, steps=20, width=4)


def run_method(method=MINE, metric="kendall", **options):
    """Run `method` and return its mean of `metric`."""
    means = vsbench.means(vsbench.run(method, **TASK | options))
    return means.query("origin == 'measured' and metric == @metric")["value"].item()


def get_leaderboard_rows(metric="kendall", **options):
    """Return the leaderboard's rows for `metric`, without reference rows."""
    rows = vsbench.leaderboard(**options).data
    return rows[rows["origin"].isin(["measured", "supplied", "own-loop"]) & (rows.metric == metric)]


def get_leaderboard_values(**options):
    """Return each method's leaderboard value, τ by default, by its title."""
    rows = get_leaderboard_rows(**options)
    titles = rows.get("title", rows["method"])
    assert titles.is_unique
    return dict(zip(titles, rows["value"], strict=True))


def list_trial_directories(out="."):
    return sorted(Path(out, "results/runs").glob("[0-9a-f]" * 20))
