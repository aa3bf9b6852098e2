"""Tables and records of published values, which are kept separate from measured ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from vsbench.datasets import catalog
from vsbench.io.text_files import load_definitions
from vsbench.metrics.definitions import METRICS
from vsbench.reports.score_formatting import get_metric_heading
from vsbench.reports.table_model import MISSING_CELL, Cell, ReportRecord, RowGroup, Table
from vsbench.results.published_values import (
    COMPARED_METRICS,
    PUBLISHED,
    PublishedValue,
    format_citation,
    list_comparison_values,
)

CEILING_NOTE = (
    "‡: above the ceiling of the dataset's own F1 rule at that budget, over all videos with the "
    "standard shots."
)
BUDGET_NOTE = "Where a paper states no budget for an F1, the field's 15% is assumed."
NOT_RANKED_NOTE = (
    "Splits, features and the choice of epoch differ between papers, so these figures are not "
    "ranked, and do not compare with measured ones."
)
UNKNOWN = "unknown"


def build_published_tables() -> list[Table]:
    """Return a table for each dataset and protocol, tagged with both."""
    values_by_task: dict[tuple[str, str], list[PublishedValue]] = {
        (dataset, protocol): []
        for dataset in catalog.list_dataset_names()
        for protocol in load_definitions("protocols")
    }
    for published in list_comparison_values():
        values_by_task[published.dataset, published.protocol].append(published)
    return [_build_table(tuple(values)) for values in values_by_task.values() if values]


def build_published_records() -> list[ReportRecord]:
    return [build_published_record(published) for published in list_comparison_values()]


def build_published_record(published: PublishedValue) -> ReportRecord:
    source = ", ".join(filter(None, [published.paper, published.table]))
    notes = [
        f"published in {source}" if source else PUBLISHED,
        published.definition,
        "above the ceiling" if published.is_above_ceiling else "",
    ]
    budget = f"{published.budget:g}" if published.budget else ""
    conditions = {"selection": published.selection, "budget": budget}
    return {
        "method": published.method,
        "config": "",
        "origin": PUBLISHED,
        "dataset": published.dataset,
        "protocol": published.protocol,
        "signature": "|".join(f"{name}:{text}" for name, text in conditions.items() if text),
        "notes": "; ".join(filter(None, notes)),
        "metric": published.metric,
        "value": published.value,
    }


def format_published_value(published: PublishedValue) -> Cell:
    mark = " ‡" if published.is_above_ceiling else ""
    return Cell(published.printed + mark, published.value, metric=published.metric)


@dataclass
class PublishedRow:
    """Values of one method with the same selection rule and budget, at most one per column."""

    values: list[PublishedValue]

    @property
    def method(self) -> str:
        return self.values[0].method

    @property
    def selection(self) -> str:
        return self.values[0].selection

    @property
    def budget(self) -> float | None:
        return next((published.budget for published in self.values if published.budget), None)

    @property
    def cites(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(published.cite for published in self.values if published.cite))

    def can_include(self, published: PublishedValue) -> bool:
        """Return whether `published` fits this row. A budget-independent metric fits any budget."""
        budgets = {
            value.budget
            for value in (published, *self.values)
            if value.budget or METRICS[value.metric].supports_summaries
        }
        return (
            published.selection == self.selection
            and len(budgets) <= 1
            and all(value.column_key != published.column_key for value in self.values)
        )


def group_published_rows(values: Sequence[PublishedValue]) -> list[PublishedRow]:
    """Group `values` into rows, in order. A value that several papers quote appears once."""
    distinct: dict[PublishedValue, PublishedValue] = {}
    for published in values:
        key = replace(published, method=published.method.lower(), paper="", table="", source="")
        distinct.setdefault(key, published)
    rows_by_method: dict[str, list[PublishedRow]] = {}
    for published in distinct.values():
        rows = rows_by_method.setdefault(published.method.lower(), [])
        if row := next((row for row in rows if row.can_include(published)), None):
            row.values.append(published)
        else:
            rows.append(PublishedRow([published]))
    return [row for rows in rows_by_method.values() for row in rows]


@cache
def _build_table(values: tuple[PublishedValue, ...]) -> Table:
    """Return a table whose rows each hold the `values` of one paper under the same conditions."""
    cells: dict[tuple[str, ...], dict[str, Cell]] = {}
    for published in values:
        budget = f"{100 * published.budget:g}%" if published.budget else ""
        conditions = (
            budget,
            published.selection or UNKNOWN,
            published.definition,
            published.inputs,
        )
        row = cells.setdefault(
            (published.method, *conditions, format_citation(published.paper)), {}
        )
        row[published.metric] = format_published_value(published)
    metrics = [name for name in COMPARED_METRICS if any(name in row for row in cells.values())]
    rows: list[list[Cell | str]] = [
        [method, *(row.get(metric, MISSING_CELL) for metric in metrics), *conditions]
        for (method, *conditions), row in cells.items()
    ]
    header = ["Method", *map(get_metric_heading, metrics)]
    header += ["Budget", "Selection", "Definition", "Inputs", "Reported by"]
    sources = dict.fromkeys(
        f"{format_citation(value.paper)}: {value.table}, {value.source}" for value in values
    )
    notes = [NOT_RANKED_NOTE]
    if "f1" in metrics:
        notes.append(BUDGET_NOTE)
    if any(published.is_above_ceiling for published in values):
        notes.append(CEILING_NOTE)
    dataset, protocol = values[0].dataset, values[0].protocol
    return Table(
        f"Published figures on {catalog.get_entry(dataset).title}, {protocol}; not measured here",
        header,
        [RowGroup(rows)],
        [" ".join(notes), f"Sources. {'. '.join(sources)}."],
        {"dataset": dataset, "protocol": protocol},
    ).drop_empty_columns()
