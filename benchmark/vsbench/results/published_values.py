"""Values that papers report. They are never ranked or averaged with measured ones."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from vsbench.datasets import catalog
from vsbench.io.text_files import get_resource_path, read_text
from vsbench.options.groups import DEFAULT_BUDGET

PUBLISHED = "published"
COMPARED_METRICS = ("f1", "kendall", "spearman", "map50", "map15")


@dataclass(frozen=True)
class PublishedValue:
    """One number in one paper. Empty fields are unknown."""

    method: str
    dataset: str
    protocol: str
    metric: str
    printed: str
    """The number with the digits that the paper gives it."""
    budget: float | None = None
    selection: str = ""
    """How the epoch was chosen: `validation`, `last` or `test-peak`."""
    definition: str = ""
    """How the metric was computed, such as `against each annotator`."""
    inputs: str = ""
    cite: str = ""
    """The citation key of the method's own paper."""
    paper: str = ""
    """The citation key of the paper that reports the number."""
    table: str = ""
    source: str = ""
    """The URL or version of the paper that has that table."""
    case: str = ""
    """The variant, if the number is from an ablation."""

    @property
    def value(self) -> float:
        return float(self.printed)

    @property
    def column_key(self) -> tuple[str, str, str]:
        return self.dataset, self.protocol, self.metric

    @property
    def is_above_ceiling(self) -> bool:
        ceilings = catalog.get_entry(self.dataset).ceiling
        ceiling = ceilings.get(f"{self.budget or DEFAULT_BUDGET:g}", float("inf"))
        return self.metric == "f1" and self.value > ceiling


@cache
def load_bundled_values() -> tuple[PublishedValue, ...]:
    values = []
    for row in csv.DictReader(read_text(get_resource_path("published.csv")).splitlines()):
        printed, budget = row.pop("value"), row.pop("budget")
        values.append(
            PublishedValue(printed=printed, budget=float(budget) if budget else None, **row)
        )
    return tuple(values)


def select_paper_values(paper: str, tables: Collection[str]) -> list[PublishedValue]:
    return [
        value for value in load_bundled_values() if value.paper == paper and value.table in tables
    ]


def list_comparison_values() -> list[PublishedValue]:
    """Return the bundled F1, τ, ρ and mAP values, except those of ablations."""
    return [
        value
        for value in load_bundled_values()
        if not value.case and value.metric in COMPARED_METRICS
    ]


@cache
def load_bibtex_entries() -> dict[str, str]:
    """Return the bundled BibTeX entries, by key."""
    text = read_text(get_resource_path("published.bib"))
    entries = re.finditer(r"^@\w+\{(.+?),$.*?^\}$", text, re.MULTILINE | re.DOTALL)
    return {entry[1]: entry[0] for entry in entries}


@cache
def format_citation(key: str) -> str:
    """Return a citation such as `Son et al. 2024`, or `key` itself if it has no bundled entry."""
    fields = dict(re.findall(r"(\w+) = \{(.*)\},", load_bibtex_entries().get(key, "")))
    if not fields:
        return key
    names = [author.partition(",")[0] for author in fields["author"].split(" and ")]
    authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    return f"{authors} {fields['year']}"
