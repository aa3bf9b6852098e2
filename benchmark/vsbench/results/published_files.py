"""Finding the values for --published: bundled ones by method name, or those of a CSV file."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.limits import MAX_CONFIG_BYTES
from vsbench.datasets import catalog
from vsbench.io.csv_table import CsvTable, read_csv_table
from vsbench.io.generated_csv import unescape_formula
from vsbench.io.text_files import load_definitions, validate_file
from vsbench.metrics.definitions import LABEL_ONLY_METRICS, METRICS, PERCENT
from vsbench.options.groups import SELECTION_RULES
from vsbench.options.parsers import parse_budget
from vsbench.results.published_values import PublishedValue, list_comparison_values

REQUIRED_COLUMNS = ("method", "dataset", "metric", "value")
OPTIONAL_COLUMNS = ("protocol", "budget", "selection", "definition", "cite", "paper")
METRIC_ALIASES = {"tau": "kendall", "rho": "spearman"} | {
    METRICS[name].heading.lower(): name for name in LABEL_ONLY_METRICS
}


def is_file_name(text: str) -> bool:
    return Path(text).suffix.lower() in (".csv", ".tsv", ".txt") or Path(text).is_file()


def find_published_values(name: str) -> list[PublishedValue]:
    """Return the values for `name`: `all`, a CSV file, or a bundled method in any case."""
    if is_file_name(name):
        return read_published_csv(Path(name).expanduser())
    values, normalized_name = list_comparison_values(), name.strip().lower()
    matches = [value for value in values if normalized_name in ("all", value.method.lower())]
    if not matches:
        validate_choice(name, sorted({value.method for value in values}), "published method")
    return matches


def read_published_csv(path: Path) -> list[PublishedValue]:
    names = {name: [name] for name in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS)}
    table = read_csv_table(validate_file(path, MAX_CONFIG_BYTES), names, REQUIRED_COLUMNS)
    for name in REQUIRED_COLUMNS:
        table.get_strings(name)  # raises InputError for an empty cell
    # Text copied from a PDF has Unicode minus signs.
    table.columns["value"] = [cell.replace("−", "-") for cell in table.columns["value"]]
    values: dict[tuple[object, ...], PublishedValue] = {}
    for row_index, value in enumerate(table.parse_numbers("value").tolist()):
        try:
            published = _parse_row(partial(_read_cell, table, row_index), value)
        except InputError as error:
            raise table.make_error(row_index, str(error)) from None
        key = tuple(text for name, text in vars(published).items() if name != "printed")
        if values.setdefault(key, published).value != published.value:
            raise table.make_error(
                row_index, f"{published.method} already has another value for this column."
            )
    return list(values.values())


def _read_cell(table: CsvTable, row_index: int, name: str) -> str:
    if name not in table.columns:
        return ""
    return " ".join(unescape_formula(table.columns[name][row_index]).split())


def _parse_row(get_cell: Callable[[str], str], value: float) -> PublishedValue:
    metric = get_cell("metric").lower()
    metric = validate_choice(METRIC_ALIASES.get(metric, metric), LABEL_ONLY_METRICS, "metric")
    _validate_scale(metric, value)
    printed, budget = get_cell("value").replace(",", "."), get_cell("budget").replace(",", ".")
    return PublishedValue(
        method=get_cell("method"),
        dataset=catalog.normalize_dataset_name(re.sub(r"\s", "", get_cell("dataset"))),
        protocol=_parse_choice(
            get_cell("protocol"), list(load_definitions("protocols")), "protocol"
        )
        or "canonical",
        metric=metric,
        printed=printed if re.fullmatch(r"-?\d+(\.\d{1,4})?", printed) else f"{value:.4g}",
        budget=parse_budget(budget) if budget else None,
        selection=_parse_choice(get_cell("selection"), SELECTION_RULES, "selection rule"),
        definition=get_cell("definition"),
        cite=get_cell("cite"),
        paper=get_cell("paper") or get_cell("cite"),
    )


def _parse_choice(text: str, choices: Sequence[str], kind: str) -> str:
    return validate_choice(text.lower(), choices, kind) if text else ""


def _validate_scale(metric: str, value: float) -> None:
    heading = METRICS[metric].heading
    if METRICS[metric].unit is not PERCENT:
        if not -1 <= value <= 1:
            raise InputError(f"{heading} lies between -1 and 1, and {value:g} does not.")
    elif not 1 < value <= (1000 if METRICS[metric].over_random else 100):
        raise InputError(f"give {heading} in percent, such as 61.5, not as {value:g}.")
