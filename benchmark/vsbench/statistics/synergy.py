"""Whether the gains of factors add up: marginal gains, their sum and the interaction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError

Levels = tuple[Hashable, ...]


@dataclass(frozen=True)
class Synergy[Score: (float, Array)]:
    base: Score
    gains: list[Score]
    """The gain from changing each factor alone, in the order of the factors."""
    additive: Score
    full: Score
    interaction: Score


def synergy[Score: (float, Array)](
    values: Mapping[Levels, Score], base: Levels, full: Levels
) -> Synergy[Score]:
    """Compare the gain from `base` to `full` with the sum of the factors' separate gains.

    `values` maps a tuple of factor levels to a score, or to an array with a score per video.
    `base` and `full` are such tuples.
    """
    single_changes: list[Levels] = [
        _replace_level(base, factor_index, level) for factor_index, level in enumerate(full)
    ]
    if missing_levels := [
        levels for levels in (base, full, *single_changes) if levels not in values
    ]:
        raise InputError(f"The synergy analysis needs a score for the levels {missing_levels[0]}.")
    gains = [values[levels] - values[base] for levels in single_changes]
    additive = sum(gains, values[base])
    return Synergy(values[base], gains, additive, values[full], values[full] - additive)


def _replace_level(levels: Levels, factor_index: int, level: Hashable) -> Levels:
    return (*levels[:factor_index], level, *levels[factor_index + 1 :])
