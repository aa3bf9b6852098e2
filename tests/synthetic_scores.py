"""Synthetic scores with exact means, for the tests of tables and figures."""

import zlib
from dataclasses import replace

import numpy as np

from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores, VideoTest
from vsbench.core.settings import Settings
from vsbench.core.signature import Signature
from vsbench.results.rankings import build_rankings

VIDEO_COUNT = 20
SIGNATURE = Signature(
    splits="1xa",
    labels="l",
    sources="tvsum-s",
    selection="validation",
    budget=0.15,
    convention="pgl-sum",
)
FLOORS = {"random": 50.0, "constant": 45.0, "position": 52.0, "no-features": 51.0}


def make_run_scores(title, f1, origin=Origin.MEASURED, task=("tvsum", "canonical"), **signature):
    """Return scores whose F1 has mean `f1` and standard deviation 1. τ is (F1 − 50) / 100."""
    noise = np.random.default_rng(zlib.crc32(title.encode())).normal(size=VIDEO_COUNT)
    values = f1 + (noise - noise.mean()) / noise.std(ddof=1)
    method, _, config = title.removesuffix("]").partition(" [")
    run_signature = replace(SIGNATURE, **signature)
    version = f"{zlib.crc32(f'{title}{task}{run_signature}'.encode()):08x}"
    run = RunKey(method, origin, *task, run_signature, Settings.from_label(config), version=version)
    tests = [VideoTest(0, 1, f"video_{number}") for number in range(1, VIDEO_COUNT + 1)]
    metrics = {"f1": values, "kendall": (values - 50) / 100}
    return RunScores(run, tests, metrics, np.zeros(VIDEO_COUNT, bool))


def make_scores(methods, floors=FLOORS, **options):
    return [
        *(make_run_scores(title, f1, **options) for title, f1 in methods.items()),
        *(make_run_scores(name, f1, Origin.REFERENCE, **options) for name, f1 in floors.items()),
    ]


def make_ranking(methods):
    [ranking] = build_rankings(make_scores(methods))
    return ranking
