"""The choice of the default weights on TVSum and SumMe. `pytest -s` prints each candidate's τ."""

import numpy as np
from scipy.stats import t

import vsbench
from vsbench.execution.shipped_weights import (
    STREAM_SCALES,
    WIDTH,
    fit_method,
    replace_shots_with_kts,
    scale_streams,
)
from vsbench.metrics.evaluator import Evaluator

CANDIDATES = [
    {"features": features, "side": side}
    for features, side in [(1, 1), (0.5, 1), (0.25, 1), (0, 1), (1, 0)]
]


def measure_taus(training_examples, test_examples, rules):
    """Return Kendall's τ as candidates × test videos."""
    method, evaluator = (
        fit_method(training_examples),
        Evaluator.from_rules(rules, 0.15, metrics=["kendall"]),
    )
    state, taus = method.state(), []
    for scales in CANDIDATES:
        method.restore(scale_streams(state, scales), WIDTH)
        taus.append([evaluator(e, method.predict(e.video))["kendall"] for e in test_examples])
    return np.array(taus)


def choose_candidate(taus):
    """Return the index of the highest mean of the datasets' means. `taus` is by dataset."""
    return int(sum(values.mean(axis=1) for values in taus.values()).argmax())


def estimate_nested_taus(taus, name):
    """Return each τ on the dataset `name`, of the candidate chosen without that video."""
    values = taus[name]
    return [
        values[choose_candidate(taus | {name: np.delete(values, index, axis=1)}), index]
        for index in range(values.shape[1])
    ]


def format_mean(values):
    half_width = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5
    return f"{np.mean(values):.3f} ± {half_width:.3f}"


def test_the_shipped_scales_have_the_highest_mean_tau(data):
    tvsum = vsbench.load_dataset("tvsum", data / "tvsum_inception.h5")
    summe = vsbench.load_dataset("summe", data / "summe24_inception.h5")
    examples = {key: replace_shots_with_kts(example) for key, example in tvsum.items()}
    fold_taus = []
    for fold in vsbench.folds(datasets=tvsum):
        test_examples = [examples[video.key] for video in fold.test]
        training_examples = [e for e in examples.values() if e not in test_examples]
        fold_taus.append(measure_taus(training_examples, test_examples, tvsum.rules))
    summe_examples = list(map(replace_shots_with_kts, summe.values()))
    taus = {
        "tvsum": np.hstack(fold_taus),
        "summe": measure_taus(list(examples.values()), summe_examples, summe.rules),
    }
    best = choose_candidate(taus)
    for name, values in taus.items():
        for scales, row in zip(CANDIDATES, values, strict=True):
            print(name, scales, format_mean(row))
        print(name, "nested", format_mean(estimate_nested_taus(taus, name)))
        print(name, "chosen minus unscaled", format_mean(values[best] - values[0]))
    assert CANDIDATES[best] == STREAM_SCALES
