"""The notes and footnotes of `vsbench table`: the conditions under which its runs were made."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from string import ascii_lowercase

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_key import Origin
from vsbench.core.scores import RunScores
from vsbench.datasets import catalog
from vsbench.options.groups import LAST, TEST_PEAK, VALIDATION
from vsbench.reports.emphasis import MARKS_NOTE, CellStyle
from vsbench.reports.published_tables import BUDGET_NOTE, CEILING_NOTE
from vsbench.reports.score_formatting import (
    INTERVAL_NOTE,
    SEED_SPREAD_NOTE,
    describe_model_limits,
    describe_seed_counts,
    list_data_warnings,
)
from vsbench.reports.table_model import Cell
from vsbench.results.published_values import PublishedValue, load_bundled_values
from vsbench.results.ranking_selection import format_by_column, format_column_title
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import ORIGIN_NOTES, list_status_notes

SELECTION_DESCRIPTIONS = {
    VALIDATION: "epoch chosen on validation videos",
    LAST: "last epoch",
    TEST_PEAK: "epoch chosen on the test videos (test-peak)",
}


class Footnotes:
    """Assigns a letter to each distinct footnote: a to z, then aa to zz."""

    def __init__(self) -> None:
        self._letters: dict[Cell, str] = {}

    def assign_letter(self, text: str, cites: Sequence[str] = ()) -> str:
        if not text:
            return ""
        cycle_count, index = divmod(len(self._letters), len(ascii_lowercase))
        footnote = Cell(text, cites=tuple(cites))
        return self._letters.setdefault(footnote, ascii_lowercase[index] * (cycle_count + 1))

    @property
    def cells(self) -> list[Cell]:
        return [
            Cell(footnote.text, mark=letter, cites=footnote.cites)
            for footnote, letter in self._letters.items()
        ]


def format_run_footnote(scores: RunScores, ranking: Ranking) -> str:
    """Return the notes on `scores` that do not apply to the whole of `ranking`."""
    if scores in ranking.floors:
        return ""
    notes = list_status_notes(scores)
    if scores.run.origin == Origin.SUPPLIED:
        notes = [ORIGIN_NOTES[Origin.SUPPLIED], *notes, "its training is unknown"]
    if scores.run.origin == Origin.OWN_LOOP:
        notes.append("trained outside vsbench, on the same folds")
    return "; ".join(notes)


def describe_run_differences(row_runs: Mapping[Ranking, RunScores]) -> str:
    """Return a footnote if `row_runs` differ in their method, config or code version."""
    runs = {ranking: scores.run for ranking, scores in row_runs.items()}
    if len({run.title for run in runs.values()}) > 1:
        return "; ".join(
            f"{run.title} on {format_column_title(ranking)}" for ranking, run in runs.items()
        )
    if len({run.lineage.code for run in runs.values() if not run.outdated} - {""}) > 1:
        return "its columns come from different versions of its code"
    return ""


def describe_conditions(
    rankings: Sequence[Ranking], metrics: Sequence[str], style: CellStyle
) -> list[str]:
    """Return a sentence for each condition, which names the `rankings` if they differ in it."""
    notes = []
    for describe in (_describe_sample_size, _describe_scoring, _describe_selection):
        text = format_by_column({ranking: describe(ranking) for ranking in rankings})
        notes.append(f"{text[:1].upper()}{text[1:]}.")
    if training_data := [
        _describe_training_data(ranking)
        for ranking in rankings
        if ranking.protocol != "canonical" and ranking.signature.source_datasets
    ]:
        notes.append(f"Training data: {'; '.join(training_data)}.")
    if "f1" in metrics:
        rules = {
            ranking: f"the {catalog.get_entry(ranking.dataset).rules.f1}" for ranking in rankings
        }
        notes.append(f"F1 over annotators: {format_by_column(rules)}.")
    features = {
        ranking: " or ".join(labels)
        for ranking in rankings
        if (labels := sorted({item.run.feature_label_with_rate for item in ranking.methods} - {""}))
    }
    if any(
        first.dataset == second.dataset and features[first] != features[second]
        for first, second in combinations(features, 2)
    ):
        notes.append(f"Features: {format_by_column(features)}.")
    notes += list_data_warnings([scores.run for ranking in rankings for scores in ranking.methods])
    notes.append(style.emphasis.value)
    if missing_floors := describe_missing_floors(rankings, metrics):
        notes.append(missing_floors)
    if style.marks:
        notes.append(MARKS_NOTE)
    if style.spread:
        notes.append(SEED_SPREAD_NOTE if style.spread == "seeds" else INTERVAL_NOTE)
    notes += describe_model_limits([scores for ranking in rankings for scores in ranking.methods])
    return notes


def describe_missing_floors(rankings: Sequence[Ranking], metrics: Sequence[str]) -> str:
    floors_by_task = {
        format_column_title(ranking): names
        for ranking in rankings
        for metric in metrics
        if ranking.get_standings(metric) and (names := ranking.list_missing_floors(metric))
    }
    if not floors_by_task:
        return ""
    floors = dict.fromkeys(name for names in floors_by_task.values() for name in names)
    return (
        f"Nothing is emphasised on {format_list(floors_by_task)}, where {format_list(floors)} "
        f"{'was' if len(floors) == 1 else 'were'} not scored."
    )


def describe_published_values(values: Sequence[PublishedValue]) -> list[str]:
    notes = []
    if values:
        notes.append("Published figures were not measured here, and are not ranked.")
    if any(value.selection == TEST_PEAK for value in values):
        notes.append("Test-peak selection chooses the epoch on the test videos.")
    if any(value.metric == "f1" and value in load_bundled_values() for value in values):
        notes.append(BUDGET_NOTE)
    if any(value.is_above_ceiling for value in values):
        notes.append(CEILING_NOTE)
    return notes


def _describe_sample_size(ranking: Ranking) -> str:
    methods = [scores for scores in ranking.methods if scores not in ranking.floors]
    runs = methods or ranking.methods
    video_count = max(len(scores.videos) for scores in runs)
    return f"{format_count(video_count, 'video')}, {describe_seed_counts(runs)}"


def _describe_scoring(ranking: Ranking) -> str:
    signature = ranking.signature
    return f"{100 * (signature.budget or 0):g}% budget, {signature.convention} convention"


def _describe_selection(ranking: Ranking) -> str:
    return SELECTION_DESCRIPTIONS.get(ranking.signature.rule, "choice of epoch unknown")


def _describe_training_data(ranking: Ranking) -> str:
    titles = (catalog.get_entry(name).title for name in ranking.signature.source_datasets)
    return f"{format_column_title(ranking)}, {' + '.join(titles)}"
