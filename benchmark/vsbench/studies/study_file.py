"""A study file: a base config, the keys to vary, and an analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    JsonValue,
    PositiveInt,
    SkipValidation,
    field_validator,
)

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.io.text_files import get_resource_path
from vsbench.io.toml_models import StrictModel, read_toml_model
from vsbench.methods.configured_method import get_traits
from vsbench.methods.loader import Reference
from vsbench.metrics.definitions import HEADLINE_METRICS, METRICS
from vsbench.options.parsers import PathArg, parse_budget, parse_overrides

DEFAULT_BUDGETS: list[float | str] = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
AnalysisName = Literal[
    "table", "training", "synergy", "budget", "sensitivity", "features", "tuning", "selection"
]
Factors = Mapping[str, object]
"""The config values that one case of a study sets, by key."""


class RunSettings(StrictModel):
    """Defaults for the options of the same names."""

    protocol: str | None = None
    splits: str | None = None
    folds: int | None = None
    select: str | None = None
    select_by: str | None = None
    seeds: int | None = None
    epochs: int | None = None
    budget: float | str | None = None
    convention: str | None = None

    def to_options(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True)

    def apply_keywords(self, keywords: Mapping[str, object]) -> dict[str, object]:
        """Return these settings as options, overridden by the `keywords` that are not None."""
        defaults = self.to_options()
        if "epochs" in parse_overrides(keywords.get("overrides") or {}, "--set"):
            defaults.pop("epochs", None)
        return defaults | {name: value for name, value in keywords.items() if value is not None}


class SearchRange(StrictModel):
    low: int | float
    high: int | float
    log: bool = False


class StudyPart(StrictModel):
    title: str = ""
    method: SkipValidation[Reference | None] = None
    analysis: AnalysisName = "table"
    settings: RunSettings = RunSettings()
    set: dict[str, JsonValue] = {}
    vary: dict[str, list[JsonValue] | SearchRange] = {}
    cases: list[dict[str, JsonValue]] = []
    metrics: Annotated[list[str], Field(min_length=1)] = list(HEADLINE_METRICS)
    budgets: Annotated[list[float | str], Field(min_length=1, max_length=100)] = DEFAULT_BUDGETS
    search: Literal["grid", "optuna"] = "grid"
    rounds: PositiveInt = 20

    @field_validator("metrics")
    @classmethod
    def _validate_metrics(cls, names: list[str]) -> list[str]:
        return [validate_choice(name, METRICS, "metric") for name in names]

    @field_validator("budgets")
    @classmethod
    def _parse_budgets(cls, budgets: list[float | str]) -> list[float | str]:
        return [parse_budget(budget) for budget in budgets]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*(key for case in self.cases for key in case), *self.vary]))

    @property
    def config_count(self) -> int:
        if self.analysis == "tuning" and self.search == "optuna":
            return self.rounds
        sizes = (len(levels) for levels in self.vary.values() if isinstance(levels, list))
        return prod(sizes) * len(self.cases or [{}])

    def expand_grid(self) -> list[Factors]:
        """Return the Cartesian product of `cases` and the levels in `vary`."""
        levels = [values for values in self.vary.values() if isinstance(values, list)]
        if len(levels) < len(self.vary) or not all(levels):
            raise InputError(
                f"{self.title}: each key in [vary] needs a list of values. A range goes with "
                'analysis = "tuning" and search = "optuna".'
            )
        check_limit(self.config_count, MAX_TRIALS, "configs", self.title)
        combinations = [dict(zip(self.vary, values, strict=True)) for values in product(*levels)]
        return [case | combination for case in self.cases or [{}] for combination in combinations]


class StudyFile(StudyPart):
    parts: list[StudyPart] = []
    parts_of: str | None = None
    """Another study, whose factorial parts this one reuses with a different `analysis`."""


def list_built_in_studies() -> list[str]:
    return sorted(path.stem for path in get_resource_path("studies").glob("*.toml"))


@dataclass(frozen=True)
class Study:
    title: str
    parts: list[StudyPart]


def load_study(name: PathArg) -> Study:
    """Load the built-in study or TOML file `name`. Its top-level keys are the parts' defaults."""
    path = Path(name)
    if path.suffix.lower() != ".toml" and not path.is_file():
        validate_choice(str(name), list_built_in_studies(), "study")
        path = get_resource_path("studies", f"{name}.toml")
    study = read_toml_model(path, StudyFile)
    title = study.title or path.stem
    if study.parts_of:
        source = (
            path.with_name(study.parts_of) if study.parts_of.endswith(".toml") else study.parts_of
        )
        if Path(source).suffix and read_toml_model(Path(source), StudyFile).parts_of:
            raise InputError(f"{path}: {source} has no parts of its own.")
        factorial_parts = [part for part in load_study(source).parts if len(part.vary) > 1]
        if not factorial_parts:
            raise InputError(f"{path}: no part of {study.parts_of} varies two or more keys.")
        return Study(
            title,
            [part.model_copy(update={"analysis": study.analysis}) for part in factorial_parts],
        )
    defaults = study.model_dump(exclude_unset=True, exclude={"parts", "parts_of"}) | {
        "title": title
    }
    parts = []
    for overrides in [part.model_dump(exclude_unset=True) for part in study.parts] or [{}]:
        merged: dict[str, Any] = (
            defaults
            | overrides
            | {key: defaults.get(key, {}) | overrides.get(key, {}) for key in ("set", "settings")}
        )
        if not isinstance(merged.get("method", ""), str):
            raise InputError(
                f"{path}: method must be one name. Give each method a [[parts]] table."
            )
        if ".py:" in merged.get("method", ""):
            merged["method"] = str(path.parent / merged["method"])
        if (splits := merged["settings"].get("splits")) and Path(splits).suffix:
            merged["settings"]["splits"] = str(path.parent / splits)
        parts.append(StudyPart(**merged))
    return Study(title, parts)


def select_parts_for_methods(
    parts: Sequence[StudyPart], methods: Sequence[Reference]
) -> list[StudyPart]:
    """Return, for each of `methods`, the `parts` that name it, or else those with its keys."""
    selected = []
    for method in methods:
        explicit_parts = [part for part in parts if part.method == method]
        keys = set(get_traits(method).config_keys)
        matches = explicit_parts or [part for part in parts if keys >= {*part.keys, *part.set}]
        if not matches:
            varied_keys = format_list(dict.fromkeys(key for part in parts for key in part.keys))
            raise InputError(
                f"This study varies {varied_keys}, which {method} does not have. Write a study "
                "file that varies its own keys."
            )
        selected += [part.model_copy(update={"method": method}) for part in matches]
    return selected or list(parts)
