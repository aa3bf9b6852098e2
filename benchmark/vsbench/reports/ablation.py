"""The levels of an ablation's factors: the values that runs have for some config keys."""

from collections.abc import Mapping, Sequence

from vsbench.core.errors import validate_choice
from vsbench.core.run_key import RunKey
from vsbench.core.settings import format_value

CHECK_MARK = "✓"
FactorLevels = Mapping[str, object]
"""Typed config values by key."""
FullConfigs = Mapping[str, FactorLevels]
"""The complete config of each stored run, by version. Score files hold only the settings."""


def format_level(level: object) -> str:
    if isinstance(level, bool):
        return CHECK_MARK if level else ""
    return format_value(level)


def get_factor_levels(
    run: RunKey, keys: Sequence[str], compared_runs: Sequence[RunKey], configs: FullConfigs
) -> dict[str, object]:
    """Return the values of `run` for those `keys` that its config has.

    If `configs` lacks the run, its defaults are inferred from the same method's `compared_runs`:
    a boolean that one of them overrides defaults to the opposite.
    """
    config = configs.get(run.version)
    if config is None:
        defaults = {
            key: (not level) if isinstance(level, bool) else "default"
            for other in compared_runs
            if other.method == run.method
            for key, level in other.settings.items()
        }
        config = {**defaults, **run.settings}
    return {key: config[key] for key in keys if key in config}


def validate_factors(keys: Sequence[str], runs: Sequence[RunKey], configs: FullConfigs) -> None:
    config_keys = sorted({key for run in runs for key in configs.get(run.version, run.settings)})
    for key in keys:
        validate_choice(key, config_keys, "config key")


def get_level_sort_key(levels: FactorLevels) -> list[tuple[float, str]]:
    """Return a key that sorts false before true, numbers by value, and other levels by text."""
    return [
        (level if isinstance(level, int | float) else 0, format_value(level))
        for level in levels.values()
    ]
