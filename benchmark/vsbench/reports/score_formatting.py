"""The text of scores, headings, titles and notes that tables, figures and the web page share."""

from collections.abc import Iterable, Sequence
from math import isnan, nan

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores
from vsbench.core.signature import STANDARD_COPY, Signature
from vsbench.datasets import catalog
from vsbench.datasets.dataset import STANDARD_FEATURES
from vsbench.metrics.definitions import METRICS
from vsbench.options.groups import TEST_PEAK
from vsbench.reports.table_model import MISSING_CELL, Cell
from vsbench.results.run_names import format_dataset_title
from vsbench.scoring.score_runs import is_reference_row
from vsbench.statistics.means import compute_means
from vsbench.statistics.standard_error import count_trained_models

SYNTHETIC_PREFIX = "SYNTHETIC DATA"
INTERVAL_NOTE = "± is half the 95% interval over the videos and the trained models."
SEED_SPREAD_NOTE = "± is the standard deviation over seeds, for runs with more than one."
MODEL_COUNT_LIMITS = {
    1: "one trained model, so the result is conditional on it",
    2: "only two trained models, which can make the intervals very wide",
}
GROUP_TITLES = METHOD_GROUP, SUPPLIED_GROUP, REFERENCE_GROUP = (
    "",
    "Supplied from outside",
    "Reference rows",
)
PROVENANCE_HEADER = ("Features", "Inputs", "Pretraining")
PROVENANCE_KEYS = ("features", "inputs", "pretrain")
"""The qualifier keys that a run's title uses for the columns of `PROVENANCE_HEADER`."""


def format_score(metric: str, value: float, half_width: float = nan, signed: bool = False) -> Cell:
    """Return `value` with the digits of `metric`, followed by `± half_width` unless that is NaN.

    If `signed`, a nonnegative value gets a plus sign.
    """
    if isnan(value):
        return MISSING_CELL
    digits = METRICS[metric].unit.digits
    interval = "" if isnan(half_width) else f" ± {half_width:.{digits}f}"
    return Cell(f"{value:{'+' if signed else ''}z.{digits}f}{interval}", value)


def get_group_title(run: RunKey) -> str:
    """Return the one of `GROUP_TITLES` under which tables list `run`."""
    if is_reference_row(run):
        return REFERENCE_GROUP
    return SUPPLIED_GROUP if run.origin == Origin.SUPPLIED else METHOD_GROUP


def get_metric_heading(metric: str) -> str:
    return METRICS[metric].heading


def list_metric_headings(dataset: str, metrics: Sequence[str]) -> list[str]:
    """Return the headings of `metrics`. That of `f1` includes the F1 rule of `dataset`."""
    f1_heading = f"F1 ({catalog.get_entry(dataset).rules.f1})"
    return [f1_heading if metric == "f1" else get_metric_heading(metric) for metric in metrics]


def select_distinct_metrics(runs: Sequence[RunScores], metrics: Sequence[str]) -> list[str]:
    """Return the `metrics` that any of `runs` has, except the F1 variant that duplicates `f1`."""
    available = {metric for scores in runs for metric in compute_means(scores)}
    if "f1" in available and "f1" in metrics:
        available.discard(f"f1_{catalog.get_entry(runs[0].run.dataset).rules.f1}")
    return [metric for metric in dict.fromkeys(metrics) if metric in available]


def format_task_caption(dataset: str, protocol: str, signature: Signature, *details: str) -> str:
    """Return the title of a table or figure, such as `TVSum, canonical, 15% budget`."""
    parts = [format_dataset_title(dataset, signature), protocol]
    if signature.budget:
        parts.append(f"{100 * signature.budget:g}% budget")
    parts += filter(None, details)
    if signature.rule == TEST_PEAK:
        parts.append("epoch chosen on the test videos (test-peak)")
    return mark_synthetic(", ".join(parts), signature.is_synthetic)


def mark_synthetic(title: str, synthetic: bool) -> str:
    return f"{SYNTHETIC_PREFIX}: {title}" if synthetic else title


def is_synthetic(runs: Iterable[RunKey]) -> bool:
    return any(run.signature.is_synthetic for run in runs)


def describe_data(runs: Sequence[RunKey]) -> list[str]:
    """Return notes on whether the labels and the features of `runs` are the standard ones."""
    notes = []
    if not is_synthetic(runs) and {run.signature.copy for run in runs} == {STANDARD_COPY}:
        notes.append("The labels, shots and reference summaries are the standard ones.")
    return notes + list_data_warnings(runs)


def list_data_warnings(runs: Sequence[RunKey]) -> list[str]:
    """Return a note each if `runs` used synthetic data, nonstandard features or steps."""
    if is_synthetic(runs):
        return ["The data is synthetic: these scores say nothing about real videos."]
    features = dict.fromkeys(
        run.features for run in runs if run.feature_name and not run.is_reference
    )
    notes = []
    if nonstandard := [name for name in features if name not in ("", STANDARD_FEATURES)]:
        notes.append(
            f"The features ({', '.join(nonstandard)}) are not the standard GoogLeNet ones, so "
            "trained scores are not comparable with published ones."
        )
    return notes


def describe_provenance(run: RunKey, compared_runs: Sequence[RunKey]) -> list[str]:
    """Return the text of `run` for each column of `PROVENANCE_HEADER`.

    The features are empty unless they have a feature set or `compared_runs` differ in them. The
    inputs are empty unless one of `compared_runs` has named inputs.
    """
    if run.is_reference:
        return ["", "", ""]
    methods = [other for other in compared_runs if not other.is_reference]
    has_several_features = len({method.features for method in methods} - {""}) > 1
    features = (
        run.feature_label_with_rate if has_several_features or run.context.feature_set else ""
    )
    inputs = ""
    if any(method.inputs for method in methods):
        inputs = "+".join(filter(None, ["visual" if run.features else "", run.inputs]))
    return [features, inputs, run.pretrain]


def describe_sample_size(runs: Sequence[RunScores]) -> str:
    """Return the counts of videos, folds and seeds of `runs`, which share their test videos."""
    mean = next(iter(compute_means(runs[0]).values()))
    videos, folds = format_count(mean.videos, "video"), format_count(mean.folds, "fold")
    return f"{videos}, {folds}, {describe_seed_counts(runs)}."


def describe_intervals(runs: Sequence[RunScores]) -> str:
    return " ".join([INTERVAL_NOTE, *describe_model_limits(runs)])


def describe_model_limits(runs: Sequence[RunScores]) -> list[str]:
    """Return notes on the `runs` that have too few trained models to estimate their variance."""
    notes = []
    for model_count, limit in MODEL_COUNT_LIMITS.items():
        matching = [scores for scores in runs if count_trained_models(scores) == model_count]
        if titles := dict.fromkeys(scores.run.title for scores in matching):
            is_every_run = len(matching) == sum(count_trained_models(scores) > 0 for scores in runs)
            subject = "Each run" if is_every_run else format_list(titles)
            verb = "has" if is_every_run or len(titles) == 1 else "each have"
            notes.append(f"{subject} {verb} {limit}.")
    return notes


def describe_seed_counts(runs: Sequence[RunScores]) -> str:
    """Return the range of seed counts of the methods in `runs`, such as `1 to 3 seeds`."""
    methods = [scores for scores in runs if not scores.run.is_reference] or runs
    counts = {len(scores.seeds) for scores in methods}
    if len(counts) == 1:
        return format_count(counts.pop(), "seed")
    return f"{min(counts)} to {max(counts)} seeds"
