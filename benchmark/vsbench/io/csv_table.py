"""Reads named columns from users' CSV files, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vsbench.core.errors import InputError
from vsbench.io.generated_csv import unescape_formula
from vsbench.io.text_files import read_text

MAX_HEADER_LINE = 30
MAX_HEADER_LENGTH = 10_000
DELIMITERS = ",;\t|"
THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")

ColumnAliases = Mapping[str, Sequence[str]]
"""The headers that each column may have, in snake case."""


class MissingHeaderError(InputError):
    """No row of the file has the required column names."""


@dataclass(frozen=True)
class CsvTable:
    path: Path
    columns: dict[str, list[str]]
    headers: dict[str, str]
    """The alias under which the file has each column."""
    line_numbers: list[int]
    delimiter: str

    def make_error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {cause}")

    def get_strings(self, column: str) -> list[str]:
        """Return the cells of `column`. Raise if one is empty."""
        cells = self.columns[column]
        if "" in cells:
            raise self.make_error(cells.index(""), f"the {column} is empty.")
        return [unescape_formula(cell) for cell in cells]

    def parse_numbers(self, column: str, integers: bool = False) -> np.ndarray:
        """Return `column` as floats. It may have decimal points or decimal commas, but not both."""
        cells = self.columns[column]
        text = "\n".join(cells)
        if integers or ("," in text and self.delimiter != ";"):
            self._reject_ambiguous_separator(column)
        if "," in text and "." not in text:
            cells = [cell.replace(",", ".") for cell in cells]
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = float(cell)
            except ValueError:
                if not cell:
                    raise self.make_error(row, f"the {column} is empty.") from None
                raise self.make_error(
                    row,
                    f"the {column} {self.columns[column][row]!r} is not a plain number. "
                    "Use one decimal mark throughout, and no units or thousands separators.",
                ) from None
        if integers and not (is_integer := np.isfinite(values) & (values == values.round())).all():
            row = int(is_integer.argmin())
            raise self.make_error(row, f"the {column} {cells[row]!r} is not an integer.")
        return values

    def _reject_ambiguous_separator(self, column: str) -> None:
        """Raise if every separator in `column` could be a thousands separator, as in `1,234`."""
        cells = self.columns[column]
        rows = [row for row, cell in enumerate(cells) if not cell.isdigit()]
        if rows and all(THOUSANDS_PATTERN.fullmatch(cells[row]) for row in rows):
            raise self.make_error(
                rows[0],
                f"the {column} {cells[rows[0]]!r} may hold a decimal mark or a thousands "
                "separator. Save the column without separators and with decimal points.",
            )


def read_csv_table(path: Path, aliases: ColumnAliases, required: Sequence[str]) -> CsvTable:
    """Read the columns of `aliases` that the file has. Blank rows and title rows are skipped."""
    stream = io.StringIO(read_text(path))
    try:
        header_line, delimiter, header = _find_header(stream, path, aliases, required)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        rows = [(header_line + reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    width = max(index for index, cell in enumerate(header) if cell) + 1
    for line_number, row in rows:
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, line {line_number}: more cells than the header's {width}. "
                "If the numbers have decimal commas, separate the cells with semicolons."
            )
        row.extend([""] * (width - len(row)))
    indices = _find_column_indices(header, aliases, path)
    columns = {name: [row[index].strip() for _, row in rows] for name, index in indices.items()}
    headers = {name: header[index] for name, index in indices.items()}
    return CsvTable(path, columns, headers, [line_number for line_number, _ in rows], delimiter)


def _find_header(
    stream: io.StringIO, path: Path, aliases: ColumnAliases, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Read up to the header, and return its line number, delimiter and cells in snake case.

    The delimiter is the one that yields the `required` columns. `csv.Sniffer` guesses from
    character frequencies instead, and fails on files with title rows or Excel's `sep=` line.
    """
    for line_number in range(1, MAX_HEADER_LINE + 1):
        line = stream.readline()[:MAX_HEADER_LENGTH]
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter), [])
            header = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells]
            if all(set(aliases[name]) & set(header) for name in required):
                return line_number, delimiter, header
    raise MissingHeaderError(f"{path} has no header row with the columns {', '.join(required)}.")


def _find_column_indices(header: list[str], aliases: ColumnAliases, path: Path) -> dict[str, int]:
    indices = {}
    for name in aliases:
        matches = [index for index, cell in enumerate(header) if cell in aliases[name]]
        if len(matches) > 1:
            cells = " and ".join(repr(header[index]) for index in matches)
            raise InputError(f"{path}: the columns {cells} could each be the {name}. Keep one.")
        if matches:
            indices[name] = matches[0]
    return indices
