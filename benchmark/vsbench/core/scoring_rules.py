"""How predictions on a dataset are scored. `datasets.toml` sets the rules for each dataset name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoringRules:
    """The defaults apply to a dataset that `datasets.toml` does not list."""

    f1: str = "mean"
    """How F1 is aggregated over annotators: `mean` or `max`."""
    ranks: str = "either"
    """The reference for τ and ρ: `annotators`, `gtscore`, or `either` (annotators if present)."""
    convention: str = "pgl-sum"
