"""Whole commands, each in a process of its own, on synthetic inputs. Run with `tox -e bench`.

These record times and check results. No time is ever asserted.
"""

import json
import os
import shutil
import subprocess
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import generated
import vsbench
from conftest import VSBENCH

MINE = ["--dataset", "mine=mine.h5"]
STEPS = 470  # the mean length of TVSum's videos


def time_command(benchmark, *arguments, setup=None):
    command = [*VSBENCH, *map(str, arguments)]
    return benchmark.pedantic(
        lambda: subprocess.check_output(command), setup=setup, rounds=3, warmup_rounds=1
    )


def write_scores(path, keys, steps, random):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({key: random.random(steps).tolist() for key in keys}))


def test_start_up(benchmark):
    assert b"Usage" in time_command(benchmark, "--help")


@pytest.mark.parametrize(
    ("videos", "steps"), [(50, STEPS), (500, STEPS), (1, 14_400)], ids=["usual", "many", "long"]
)
def test_score(benchmark, videos, steps):
    dataset = vsbench.load_dataset("mine", generated.write_standard_file("mine.h5", videos, steps))
    write_scores("p.json", dataset, steps, np.random.default_rng(0))
    assert b"F1" in time_command(benchmark, "score", "p.json", *MINE)


def test_references_of_two_hours(benchmark):
    generated.write_standard_file("mine.h5", 1, 14_400)
    assert b"ceiling" in time_command(benchmark, "references", *MINE, "--protocol", "transfer")


@pytest.mark.parametrize("epochs", [20, 200])
def test_an_experiment_of_five_splits(benchmark, epochs):
    keys = list(vsbench.load_dataset("mine", generated.write_standard_file("mine.h5", 50, STEPS)))
    random = np.random.default_rng(0)
    for fold in range(5):
        for epoch in range(epochs):
            write_scores(f"exp/split{fold}/mine_{epoch}.json", keys[fold::5], STEPS, random)
    assert b"test-peak" in time_command(benchmark, "score", "exp", *MINE, "--select", "test-peak")


@pytest.mark.parametrize("cache", ["warm", "cold"])
@pytest.mark.parametrize("command", ["run", "leaderboard"])
@pytest.mark.parametrize("trials", [200, 2000])
def test_stored_trials(benchmark, trials, command, cache):
    generated.write_standard_file("mine.h5", 50, STEPS)
    vsbench.run("random", datasets="mine=mine.h5", seeds=trials // 5)
    options = ["--method", "random", "--seeds", trials // 5, *MINE] if command == "run" else []
    clear_cache = None
    if cache == "cold":
        clear_cache = partial(shutil.rmtree, Path(os.environ["XDG_CACHE_HOME"], "vsbench"))
    assert b"random" in time_command(benchmark, command, *options, setup=clear_cache)


@pytest.mark.parametrize("command", ["submit", "verify", "analyze"])
@pytest.mark.parametrize(("videos", "runs"), [(50, 5), (50, 50), (500, 5)])
def test_commands_on_finished_runs(benchmark, videos, runs, command):
    generated.write_standard_file("mine.h5", videos, STEPS)
    names, random = [f"own-{index}" for index in range(runs)], np.random.default_rng(0)
    for fold, name in product(vsbench.folds(datasets="mine=mine.h5"), names):
        fold.submit(name, [random.random(STEPS) for _ in fold.test])
    vsbench.submit(all_runs=True)
    arguments = {"submit": ["--all"], "verify": MINE, "analyze": names}[command]
    assert names[-1].encode() in time_command(benchmark, command, *arguments)


@pytest.mark.parametrize("videos", [42, 420])
def test_ridge_with_a_source_of_short_videos(benchmark, videos):
    generated.write_standard_file("mine.h5", 50, STEPS, width=1024)
    generated.write_standard_file("source.h5", videos, 56, width=1024, seed=1)
    task = [*MINE, "--dataset", "source=source.h5", "--protocol", "augmented", "--target", "mine"]
    clear_results = partial(shutil.rmtree, "results", ignore_errors=True)
    output = time_command(benchmark, "run", "--method", "ridge", *task, setup=clear_results)
    assert b"ridge" in output


@pytest.mark.parametrize("seeds", [3, 30])
def test_submitting_from_ones_own_loop(benchmark, seeds):
    generated.write_standard_file("mine.h5", 50, STEPS)
    folds, random = vsbench.folds(datasets="mine=mine.h5", seeds=seeds), np.random.default_rng(0)

    def submit_all():
        for fold in folds:
            fold.submit("own", [random.random(STEPS) for _ in fold.test])

    benchmark.pedantic(submit_all, rounds=1)
    assert len(list(Path("results/runs").glob("*/spec.json"))) == len(folds)
