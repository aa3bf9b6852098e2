"""The rows of `vsbench table`: their runs, names and order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.run_key import RunKey, format_title
from vsbench.core.settings import format_settings
from vsbench.reports.ablation import (
    FullConfigs,
    get_factor_levels,
    get_level_sort_key,
    validate_factors,
)
from vsbench.reports.table_builder import ScoreRow
from vsbench.reports.table_file import RowSpec
from vsbench.results.rankings import Ranking
from vsbench.results.run_matrix import MatrixRow, RunMatrix
from vsbench.results.run_names import format_qualifiers
from vsbench.results.run_search import parse_setting_keys, split_run_name
from vsbench.scoring.reference_rows import FLOOR_NAMES
from vsbench.scoring.score_runs import is_built_in_floor


@dataclass(frozen=True)
class MethodRowBuilder:
    specs: Sequence[RowSpec]
    matrix: RunMatrix
    """Each row's `name_index` is an index into `specs`."""
    factors: Sequence[str]
    configs: FullConfigs

    def build_rows(self) -> list[ScoreRow]:
        """Return the rows in the order of `specs`, with the rows of each group adjacent."""
        runs = [row.first_run for row in self.matrix.rows]
        specs = [self.specs[row.name_index] for row in self.matrix.rows]
        explicit_keys = {key for spec in self.specs for key in spec.levels}
        if unknown := sorted(explicit_keys - set(self.factors)):
            raise InputError(
                f"A row has a level for {format_list(unknown)}, which is not a factor."
            )
        config_keys = [key for key in self.factors if key not in explicit_keys]
        validate_factors(config_keys, runs, self.configs)
        rows = [
            ScoreRow(
                self._format_name(spec, row),
                row.runs,
                spec.group,
                spec.citation_keys,
                {**get_factor_levels(run, self.factors, runs, self.configs), **spec.levels},
            )
            for spec, row, run in zip(specs, self.matrix.rows, runs, strict=True)
        ]
        groups = [row.group for row in rows]
        return sorted(rows, key=lambda row: groups.index(row.group))

    def format_shared_config(self) -> str:
        return format_settings(self._shared_settings)

    @cached_property
    def _shared_settings(self) -> dict[str, object]:
        """The settings that all runs of an ablation have, which its note states once."""
        if not self.factors:
            return {}
        first, *others = (
            scores.run.settings for row in self.matrix.rows for scores in row.runs.values()
        )
        return {
            key: value
            for key, value in first.items()
            if key not in self.factors and all((key, value) in other.items() for other in others)
        }

    def _format_name(self, spec: RowSpec, row: MatrixRow) -> str:
        """Return the row's name, with the settings that the table does not show elsewhere.

        A custom `spec.name` hides only the settings that the user wrote in `spec.method`.
        """
        run, qualifiers = row.first_run, format_qualifiers(row.qualifiers)
        if not spec.name:
            return format_title(run.method, self._format_settings(run), qualifiers)
        if run.version in spec.method:
            return spec.name
        hidden_keys = {key for name in spec.method for key in parse_setting_keys(name)}
        is_split = sum(other.name_index == row.name_index for other in self.matrix.rows) > 1
        settings = self._format_settings(run, hidden_keys)
        return format_title(spec.name, settings, qualifiers if is_split else "")

    def _format_settings(self, run: RunKey, hidden_keys: Collection[str] = ()) -> str:
        """Return the settings of `run` except factors, shared settings and `hidden_keys`."""
        omitted = {*self.factors, *self._shared_settings, *hidden_keys}
        return format_settings(
            {key: value for key, value in run.settings.items() if key not in omitted}
        )


def expand_all_configs(
    specs: Sequence[RowSpec],
    rankings: Sequence[Ranking],
    factors: Sequence[str],
    configs: FullConfigs,
) -> list[RowSpec]:
    """Return a spec for each config of each method in `specs`, sorted by the factors' levels.

    Empty `specs` select every method that has one of `factors`.
    """
    all_titles = {
        scores.run: ranking.titles[scores.run] for ranking in rankings for scores in ranking.methods
    }
    runs = [run for run in all_titles if not run.outdated and not is_built_in_floor(run)]
    levels = {run: get_factor_levels(run, factors, runs, configs) for run in runs}
    if not specs:
        validate_factors(factors, runs, configs)
        methods = sorted({run.method for run in runs if levels[run]})
        specs = [RowSpec(method=[method]) for method in methods]
    current_configs = {(run.method, run.settings) for run in runs}
    specs_by_name: dict[str, RowSpec] = {}
    for spec in specs:
        method, words = split_run_name(spec.method[0])
        matches = [
            run for run in runs if run.method == method and words <= set(str(run.settings).split())
        ]
        omitted = dict.fromkeys(
            title
            for run, title in all_titles.items()
            if run.method == method and (method, run.settings) not in current_configs
        )
        if matches and omitted:
            log.warning("Left out of the ablation: %s.", format_list(omitted))
        matches.sort(key=lambda run: get_level_sort_key(levels[run]))
        for name in [all_titles[run] for run in matches] or spec.method:
            specs_by_name.setdefault(name, spec.model_copy(update={"method": [name]}))
    return list(specs_by_name.values())


def expand_row_spec(
    spec: RowSpec, rankings: Sequence[Ranking], factors: Sequence[str], configs: FullConfigs
) -> list[RowSpec]:
    """Return `spec` itself, or a spec for each config of its method if it sets `all_configs`."""
    if not spec.all_configs:
        return [spec]
    if not factors:
        raise InputError("all_configs needs factors to distinguish its rows.")
    return expand_all_configs([spec], rankings, factors, configs)


def build_reference_rows(specs: Sequence[RowSpec], rankings: Sequence[Ranking]) -> list[ScoreRow]:
    """Return the rows of the floors, followed by the other reference rows in `specs`."""
    specs_by_name = {name: RowSpec(method=[name]) for name in FLOOR_NAMES}
    specs_by_name |= {spec.method[0]: spec for spec in specs}
    rows = []
    for name, spec in specs_by_name.items():
        runs = {
            ranking: scores
            for ranking in rankings
            for scores in (*ranking.floors, *ranking.references)
            if scores.run.method == name
        }
        if runs:
            group = "Floors" if name in FLOOR_NAMES else "Other reference rows"
            rows.append(ScoreRow(spec.name or name, runs, group, spec.citation_keys))
        elif name not in FLOOR_NAMES:
            raise InputError(
                f"These scores have no {name} row. `vsbench references --save` adds it."
            )
    return rows
