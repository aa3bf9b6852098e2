"""The cell of a mean score: its digits, its interval and its emphasis."""

from dataclasses import dataclass, field, replace
from enum import Enum
from math import isnan, nan

from vsbench.core.scores import RunScores
from vsbench.metrics.definitions import METRICS
from vsbench.reports.score_formatting import format_score
from vsbench.reports.table_model import MISSING_CELL, Cell
from vsbench.results.rankings import Ranking
from vsbench.statistics.means import compute_means

MARKS_NOTE = "*: significantly above the floors. †: also the best, or not significantly below it."


class Emphasis(Enum):
    """What bold means in a column. The value is the legend that the table prints."""

    NONE = ""
    BEST_AND_SECOND = (
        "The best in a column is bold and the second underlined, but only if significantly above "
        "all four floors (paired t-test over videos and trained models, Holm's correction, 5%)."
    )
    TIED_WITH_BEST = (
        "*: significantly above all four floors. Bold: of those, the best and any "
        "not significantly below it. Both by the paired t-test over videos and trained models "
        "with Holm's correction, at 5%."
    )


@dataclass(frozen=True)
class CellStyle:
    emphasis: Emphasis = Emphasis.NONE
    spread: str | None = None
    """What follows ±: `interval` for half the 95% interval, or `seeds` for the SD over seeds."""
    marks: bool = False
    """For `BEST_AND_SECOND`: whether cells get the superscripts of `MARKS_NOTE`."""
    digits: dict[str, int] = field(default_factory=dict)
    """For `BEST_AND_SECOND`: the number of decimal places by metric, if not the default."""

    def format_value(self, metric: str, value: float) -> str:
        return f"{value:z.{self.digits.get(metric, METRICS[metric].unit.digits)}f}"


def build_mean_cell(ranking: Ranking, scores: RunScores, metric: str, style: CellStyle) -> Cell:
    """Return the mean of `scores` on `metric`, emphasized by its standing in `ranking`."""
    mean = compute_means(scores).get(metric)
    if mean is None:
        return MISSING_CELL
    half_width = {"interval": mean.ci95, "seeds": mean.sd_seeds, None: nan}[style.spread]
    if style.emphasis is Emphasis.NONE:
        return format_score(metric, mean.value, half_width)
    standing = ranking.get_standing(scores.run, metric)
    if style.emphasis is Emphasis.TIED_WITH_BEST:
        text = format_score(metric, mean.value, half_width).text
        return Cell(text + ("*" if standing.beats_floors else ""), mean.value, bold=standing.top)

    interval = "" if isnan(half_width) else style.format_value(metric, half_width)
    cell = Cell(style.format_value(metric, mean.value), mean.value, interval=interval)
    if not standing.beats_floors:
        return cell
    rank = _compute_rounded_rank(ranking, metric, mean.value, style) if standing.rank else None
    mark = "†" if standing.top else "*"
    return replace(cell, bold=rank == 1, underline=rank == 2, mark=mark if style.marks else "")


def _compute_rounded_rank(ranking: Ranking, metric: str, value: float, style: CellStyle) -> int:
    """Return the dense rank of `value` among the ranked methods, after rounding by `style`.

    Methods that do not beat the floors count too, so their emphasis does not pass to the next run.
    """
    ranked_values = [
        compute_means(scores)[metric].value
        for scores in ranking.methods
        if ranking.get_standing(scores.run, metric).rank
    ]
    higher = {style.format_value(metric, other) for other in ranked_values if other > value}
    return len(higher - {style.format_value(metric, value)}) + 1
