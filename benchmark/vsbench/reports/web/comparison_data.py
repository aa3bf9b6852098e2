"""The test of each pair of rows in a ranking, so that the page's script computes no statistics."""

import hashlib
import shlex
from collections.abc import Sequence
from itertools import combinations

from vsbench.core.scores import RunScores
from vsbench.io.cache import CacheEntry, get_or_compute, hash_running_code
from vsbench.options.groups import DEFAULT_BUDGET
from vsbench.reports.comparison_report import STATISTIC_FORMATS
from vsbench.reports.score_formatting import format_score
from vsbench.results.rankings import Ranking
from vsbench.scoring.score_runs import ScoringConfig, is_reference_row
from vsbench.statistics.means import compute_averages
from vsbench.statistics.significance import DEFAULT_TEST, is_significant, run_hypothesis_test

MAX_COMPARED_METHODS = 50  # the time and the page's size are quadratic in this count

PairResult = list[int | str | bool]
"""The row indices of the higher and the lower run, the texts of the difference, its interval's two
bounds and p, and whether the difference is significant."""


def compare_rows(rows: Sequence[RunScores], metrics: Sequence[str]) -> dict[str, list[PairResult]]:
    """Return, for each of `metrics`, the default test of `vsbench compare` on each pair of `rows`.

    `rows` are ordered from best to worst. Methods after `MAX_COMPARED_METHODS` are omitted.
    """
    compared = {
        index: scores
        for index, scores in enumerate(rows)
        if index < MAX_COMPARED_METHODS or is_reference_row(scores.run)
    }
    run = rows[0].run
    entry = CacheEntry(
        "page-comparisons",
        [run.dataset, run.protocol, str(run.signature), list(metrics)],
        [list(compared), _hash_scores(list(compared.values())), hash_running_code()],
    )
    return get_or_compute(
        entry, lambda: {metric: _compare_pairs(compared, metric) for metric in metrics}
    )


def format_compare_options(ranking: Ranking) -> str:
    """Return the options with which `vsbench compare` scores the runs as `ranking` does."""
    signature = ranking.signature
    arguments = ["--target", ranking.dataset, "--protocol", ranking.protocol]
    default = ScoringConfig(DEFAULT_BUDGET).apply_to_key(ranking.methods[0].run).signature
    if signature.budget not in (None, default.budget):
        arguments += ["--budget", f"{signature.budget:g}"]
    if signature.convention != default.convention:
        arguments += ["--convention", signature.convention]
    return shlex.join([*arguments, "--demo"] if signature.is_synthetic else arguments)


def _hash_scores(runs: Sequence[RunScores]) -> str:
    digest = hashlib.sha256()
    for scores in runs:
        digest.update(repr((scores.run, scores.tests, list(scores.values))).encode())
        for values in scores.values.values():
            digest.update(values.tobytes())
    return digest.hexdigest()


def _compare_pairs(runs_by_index: dict[int, RunScores], metric: str) -> list[PairResult]:
    videos = {
        index: compute_averages(scores)[metric].by_video.keys()
        for index, scores in runs_by_index.items()
        if metric in compute_averages(scores)
    }
    results: list[PairResult] = []
    for first, second in combinations(videos, 2):
        if len(videos[first] & videos[second]) < 2:
            continue
        test = run_hypothesis_test(
            runs_by_index[first], runs_by_index[second], metric, DEFAULT_TEST
        )
        indices, values = (first, second), (test.difference, test.ci_low, test.ci_high)
        if test.difference < 0:
            indices, values = (second, first), (-test.difference, -test.ci_high, -test.ci_low)
        texts = [format_score(metric, value).text for value in values]
        p_text = format(test.p, STATISTIC_FORMATS["p"])
        results.append([*indices, *texts, p_text, is_significant(test.p)])
    return results
