import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vsbench
from vsbench.summary import kts
from vsbench.summary.ceiling import compute_f1_ceiling
from vsbench.summary.conventions import get_convention
from vsbench.summary.keyshots import build_shots_from_starts, compute_shot_means
from vsbench.summary.knapsack import solve_knapsack

SEEDS = st.integers(0, 10**6)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), max_size=9), st.integers(0, 30))
def test_knapsack_equals_brute_force_with_ties_to_earlier_shots(items, capacity):
    values, weights = np.array(items, int).reshape(-1, 2).T
    selections = (
        np.array(selection, bool) for selection in itertools.product([0, 1], repeat=len(items))
    )
    feasible = [selection for selection in selections if weights[selection].sum() <= capacity]
    best = min(feasible, key=lambda selection: (-values[selection].sum(), tuple(selection[::-1])))
    for dtype in (np.int32, np.float64):
        assert solve_knapsack(values.astype(dtype), weights, capacity).tolist() == best.tolist()


def solve_with_full_table(values, weights, capacity):
    """Fill the full table and backtrack, as the published evaluators do."""
    table = np.zeros((len(values) + 1, capacity + 1))
    for item, (value, weight) in enumerate(zip(values, weights, strict=True)):
        table[item + 1] = table[item]
        if weight <= capacity:
            taken = table[item, : capacity + 1 - weight] + value
            table[item + 1, weight:] = np.maximum(table[item, weight:], taken)
    selected = [False] * len(values)
    for item in reversed(range(len(values))):
        if table[item + 1, capacity] != table[item, capacity]:
            selected[item] = True
            capacity -= weights[item]
    return selected


SHOT_VALUES = {
    "random": lambda rng, lengths: rng.random(len(lengths), np.float32),
    "constant": lambda rng, lengths: np.full(len(lengths), 0.1),
    "constant, as float32 means": lambda rng, lengths: np.array(
        [np.full(length or 1, 0.1, np.float32).mean() for length in lengths]
    ),
    "plateaus": lambda rng, lengths: np.repeat(rng.integers(4, size=50) / 10, 10),
    "thousandths": lambda rng, lengths: rng.integers(-3, 1000, len(lengths)),
    "by length": lambda rng, lengths: lengths / 70,
    "lost to rounding": lambda rng, lengths: 10 ** rng.uniform(-25, 3, len(lengths)),
    "overflowed": lambda rng, lengths: rng.choice([1, 2, np.inf], len(lengths)),
}
SHOT_LENGTHS = {
    "any": lambda rng, count: rng.integers(0, 90, count),
    "equal": lambda rng, count: np.full(count, 30),
    "whole steps": lambda rng, count: 15 * rng.geometric(0.3, count),
}


@pytest.mark.parametrize("kind", SHOT_VALUES)
@given(SEEDS, st.integers(1, 500), st.sampled_from(list(SHOT_LENGTHS)), st.floats(0, 1.1))
@settings(max_examples=40)
def test_knapsack_equals_the_full_table(kind, seed, count, layout, budget):
    rng = np.random.default_rng(seed)
    lengths = SHOT_LENGTHS[layout](rng, count)
    values = SHOT_VALUES[kind](rng, lengths)[:count].astype(np.float64)
    for capacity in (int(lengths.sum() * budget), int(lengths.sum() * 0.15)):
        expected = solve_with_full_table(values, lengths, capacity)
        assert solve_knapsack(values, lengths, capacity).tolist() == expected


@given(SEEDS)
def test_the_ceiling_is_the_best_of_all_choices_of_shots(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 12, 8)
    references = rng.random((3, lengths.sum())) < rng.choice([0, 0.1, 0.5], (3, 1))
    budget_frames = int(rng.integers(lengths.sum()))
    masks = np.repeat(list(itertools.product([False, True], repeat=8)), lengths, axis=1)
    masks = masks[masks.sum(axis=1) <= budget_frames, None]
    length_sums = np.maximum(masks.sum(axis=2) + references.sum(axis=1), 1)
    f1 = 200 * (masks & references).sum(axis=2) / length_sums
    ceiling = compute_f1_ceiling(references, np.cumsum(lengths) - lengths, lengths, budget_frames)
    assert ceiling.f1_max == pytest.approx(f1.max())
    assert f1.mean(axis=1).max() - 1e-9 <= ceiling.f1_mean <= f1.max(axis=0).mean() + 1e-9


def test_a_knapsack_past_the_limit_is_refused():
    with pytest.raises(vsbench.InputError, match="past the limit"):
        solve_knapsack(np.ones(10_000), np.ones(10_000), 10**6)


def make_random_video(rng, n_frames):
    starts = np.unique(rng.integers(1, n_frames, rng.integers(12)))
    picks = np.arange(0, n_frames, 15)
    return vsbench.Video("x", "v", n_frames, picks, build_shots_from_starts(starts, n_frames))


@given(SEEDS, st.booleans())
def test_shot_means_are_numpys_to_the_last_bit(seed, per_frame):
    rng = np.random.default_rng(seed)
    video = make_random_video(rng, int(2 ** rng.uniform(4, 16)))
    scores = rng.random(video.n_frames if per_frame else video.n_steps, np.float32)
    frames = scores if per_frame else np.repeat(scores, 15)
    assert compute_shot_means(video, scores).tolist() == [
        frames[a : b + 1].mean() for a, b in video.shots
    ]


@given(SEEDS, st.floats(0.01, 1), st.sampled_from(["dsnet", "pgl-sum", "csta", "mr-hisum"]))
def test_a_summary_never_exceeds_the_budget(seed, budget, convention):
    rng = np.random.default_rng(seed)
    video = make_random_video(rng, int(rng.integers(16, 900)))
    scores = rng.random(video.n_steps) * 10 ** rng.integers(9)
    assert vsbench.keyshots(video, scores, budget, convention).sum() <= budget * video.n_frames


FOUR_SHOTS = vsbench.Video(
    "x", "v", 60, np.arange(0, 60, 15), build_shots_from_starts([15, 30, 45], 60)
)


def test_keyshots_do_not_depend_on_the_scale_of_the_scores_by_default():
    small_scores = np.array([1, 4, 2, 3]) * 1e-5
    assert vsbench.keyshots(FOUR_SHOTS, small_scores, "50%")[::15].tolist() == [
        False,
        True,
        False,
        True,
    ]
    assert not vsbench.keyshots(FOUR_SHOTS, small_scores, "50%", "vasnet").any()


def test_convention_aliases_resolve_to_one_name():
    assert get_convention("dr-dsn").name == "pgl-sum"
    assert get_convention("vasnet").name == "dsnet"


@pytest.mark.parametrize(
    ("scores", "budget", "cause"),
    [
        ([1, 2, 3], 0.5, r"length 3. Expected 4 \(one per step\) or 60"),
        ([], 0.5, "length 0"),
        (np.ones((4, 2)), 0.5, "shape"),
        ([1, -2, 3, 4], 0.5, "negative"),
        ([1, np.nan, 3, 4], 0.5, "score 2 is NaN"),
        ([1, 2, 3, 4], 15, "0.15 or as 15%"),
    ],
)
def test_keyshots_refuses_what_would_give_a_wrong_summary(scores, budget, cause):
    with pytest.raises(vsbench.InputError, match=cause):
        vsbench.keyshots(FOUR_SHOTS, scores, budget)


def test_kernels_run_where_no_cache_can_be_written():
    """A file at the path of each cache directory prevents even root from writing there."""
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(vsbench.__file__).parent, Path("vsbench"), ignore=ignored)
    for blocked in (Path("home"), *(file.parent / "__pycache__" for file in copy.rglob("*.py"))):
        blocked.touch()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "home")
    program = (
        "import vsbench; print(vsbench.__file__, vsbench.segment([[9, 0]] * 3 + [[0, 9]] * 3))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == f"{copy.absolute() / '__init__.py'} [3]\n"


def compute_kts_objective(features, starts):
    n, m = len(features), len(starts)
    scatter = sum(((part - part.mean(0)) ** 2).sum() for part in np.split(features, starts))
    return scatter + (m * (np.log(n / m) + 1) / 2 if m else 0)


def segment_with_full_table(features):
    """Solve KTS with the full table over every number of change points."""
    n = len(features)
    scatter = {
        (a, b): ((features[a:b] - features[a:b].mean(0)) ** 2).sum()
        for a, b in itertools.combinations(range(n + 1), 2)
    }
    best = {end: (scatter[0, end], []) for end in range(1, n + 1)}
    candidates = [[]]
    for m in range(1, n):
        best = {
            end: min((best[a][0] + scatter[a, end], [*best[a][1], a]) for a in range(m, end))
            for end in range(m + 1, n + 1)
        }
        candidates.append(best[n][1])
    return min(candidates, key=lambda starts: compute_kts_objective(features, starts))


@given(SEEDS, st.integers(1, 26), st.floats(0.01, 0.6), st.floats(0.1, 1.5))
def test_kts_equals_the_full_table(seed, steps, noise, contrast):
    rng = np.random.default_rng(seed)
    shots = np.cumsum(rng.random(steps) < 0.3)
    features = contrast * rng.normal(size=(steps + 1, 4))[shots]
    features += noise * rng.normal(size=features.shape)
    with pytest.MonkeyPatch.context() as patch:  # several blocks, some of them not cached
        patch.setattr(kts, "BLOCK_STEPS", 5)
        patch.setattr(kts, "CACHE_BYTES", 1500)
        assert vsbench.segment(features).tolist() == segment_with_full_table(features)


def test_kts_gives_the_reference_change_points(data, real):
    expected = json.loads((data / "expected/kts_tvsum_inception.json").read_text())
    actual = {key: vsbench.segment(real["tvsum"][key].video.features).tolist() for key in expected}
    assert actual == expected


@pytest.mark.parametrize("features", [[], [1.0, 2.0], [[np.nan]], [["a"]]])
def test_kts_refuses_what_is_not_features(features):
    with pytest.raises(vsbench.InputError, match="KTS"):
        vsbench.segment(features)
