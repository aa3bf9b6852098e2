"""The conditions of a ranking's runs, and the definitions of its metrics and protocols."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_details import Verification
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores
from vsbench.core.signature import UNSTATED
from vsbench.datasets import catalog
from vsbench.datasets.dataset import STANDARD_FEATURES
from vsbench.options.groups import LAST, TEST_PEAK, VALIDATION
from vsbench.reports.leaderboard_labels import format_features_with_rate, list_other_source_titles
from vsbench.results.rankings import Ranking

F1_MEANING = "the overlap between the method's summary and each annotator's, in percent"
METRIC_MEANINGS = {
    "kendall": "Kendall's τ is how well a method orders a video's moments by importance, against "
    "the annotators' order: 0 is chance, 1 is the same order.",
    "spearman": "Spearman's ρ is the correlation between a method's order of a video's moments "
    "and the annotators': 0 is chance, 1 is the same order.",
    "f1_mean": f"F1 is {F1_MEANING}, averaged over the annotators.",
    "f1_max": f"F1 is {F1_MEANING}, taking the annotator who agrees most.",
}
REFERENCE_MEANINGS = {
    "random": "floor: random scores",
    "constant": "floor: the same score everywhere",
    "position": "floor: by position in the video alone",
    "no-features": "floor: by position and shot length alone",
    "human": "each annotator against the others",
    "oracle": "the training labels as the prediction",
    "ceiling": "no choice of shots scores more",
}
PROTOCOL_MEANINGS = {
    "canonical": "trained and tested on different videos of this dataset",
    "augmented": "trained on this dataset and others",
    "transfer": "trained only on other datasets",
}
SELECTION_MEANINGS = {
    VALIDATION: "The epoch was chosen on held-out videos.",
    LAST: "The last epoch is reported.",
    TEST_PEAK: "The epoch was chosen on the test videos, which inflates scores.",
    UNSTATED: "How the epoch was chosen is not known.",
}
UNKNOWN = "not stated"


@dataclass(frozen=True)
class RankingCondition:
    name: str
    value: str
    meaning: str = ""
    caution: bool = False
    """Whether it limits the comparability of the scores."""


def list_conditions(ranking: Ranking) -> list[RankingCondition]:
    methods, signature = ranking.contenders or ranking.methods, ranking.signature
    runs = [scores.run for scores in methods]
    folds = format_count(len(methods[0].folds), "fold")
    return [
        _describe_features(methods),
        RankingCondition(
            "Seeds", _format_range(ranking.seed_counts), "Trainings of each fold, averaged."
        ),
        _describe_schedule(runs),
        RankingCondition(
            "Selection",
            UNKNOWN if signature.selection == UNSTATED else signature.selection,
            SELECTION_MEANINGS.get(signature.rule, ""),
            caution=signature.rule == TEST_PEAK,
        ),
        RankingCondition(
            "Test videos",
            f"{len(methods[0].videos):,} in {folds}",
            f"A summary keeps at most {100 * (signature.budget or 0):g}% of a video.",
        ),
        *_describe_sources(ranking),
        *_describe_verification(ranking.methods),
    ]


def describe_metric(metric: str, dataset: str) -> str:
    name = f"f1_{catalog.get_entry(dataset).rules.f1}" if metric == "f1" else metric
    return METRIC_MEANINGS.get(name, "")


def describe_feature_files(runs: Sequence[RunScores]) -> list[str]:
    """Return a sentence for each distinct description of the features of `runs`."""
    files = {(scores.run.features, scores.details.features_description) for scores in runs}
    return [
        f"{file or 'Features'}: {description.removesuffix('.')}."
        for file, description in sorted(files)
        if description
    ]


def _describe_features(runs: Sequence[RunScores]) -> RankingCondition:
    names = sorted(set(map(format_features_with_rate, runs)) - {""})
    files = {scores.run.features for scores in runs if scores.run.feature_name}
    if not names:
        return RankingCondition("Features", UNKNOWN)
    if not files:
        return RankingCondition("Features", format_list(names, 3), "As described by the submitter.")
    if files == {STANDARD_FEATURES}:
        return RankingCondition("Features", format_list(names, 3), "The ones that papers use.")
    meaning = "Not the standard ones, so not comparable with papers."
    if STANDARD_FEATURES in files:
        meaning = "Only runs on the standard ones are comparable with papers."
    return RankingCondition("Features", format_list(names, 3), meaning, caution=True)


def _describe_sources(ranking: Ranking) -> list[RankingCondition]:
    """Return the training datasets, unless the test dataset is the only one."""
    if not list_other_source_titles(ranking):
        return []
    titles = (catalog.get_entry(name).title for name in ranking.signature.source_datasets)
    value = " + ".join(titles)
    if video_count := max(scores.run.lineage.train_videos for scores in ranking.methods):
        value += f", {video_count:,.0f} videos"
    return [RankingCondition("Training data", value, "Validation videos are included.")]


def _describe_verification(runs: Sequence[RunScores]) -> list[RankingCondition]:
    """Return the count of each status, unless all `runs` were scored from a store."""
    counts = Counter(scores.verification for scores in runs if scores.verification)
    if counts.keys() <= {Verification.STORED}:
        return []
    value = ", ".join(f"{counts[status]} {status}" for status in Verification if counts[status])
    meaning = "Verified scores were recomputed from their predictions."
    if Verification.CONSISTENT in counts:
        meaning = "Built without the labels. With them, vsbench verify recomputes the scores."
    elif Verification.VERIFIED not in counts:
        meaning = "Scores without predictions cannot be checked."
    return [RankingCondition("Rows", value, meaning, caution=Verification.SCORES_ONLY in counts)]


def _describe_schedule(runs: Sequence[RunKey]) -> RankingCondition:
    """Return the epochs of `runs`. Their settings have `epochs` only if it is overridden."""
    trained = [run for run in runs if run.origin == Origin.MEASURED]
    if not trained:
        return RankingCondition("Schedule", UNKNOWN, "Trained outside vsbench.")
    overrides = (run.settings.get("epochs") for run in trained)
    epochs = [count for count in overrides if isinstance(count, int)]
    external_count = len(runs) - len(trained)
    external_note = (
        f" Not stated for {format_count(external_count, 'run')} from outside."
        if external_count
        else ""
    )
    if not epochs:
        return RankingCondition(
            "Schedule", "each method's own", f"No epochs were overridden.{external_note}"
        )
    value = f"{_format_range(set(epochs))} {'epoch' if max(epochs) == 1 else 'epochs'}"
    if len(epochs) < len(runs):
        value += f" in {len(epochs)} of {len(runs)} runs"
    meaning = f"Set in place of the method's own; see each row.{external_note}"
    return RankingCondition("Schedule", value, meaning, caution=True)


def _format_range(numbers: Collection[int]) -> str:
    return f"{min(numbers)} to {max(numbers)}" if len(numbers) > 1 else str(min(numbers))
