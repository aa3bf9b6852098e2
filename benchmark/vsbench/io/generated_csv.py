"""The CSV that vsbench writes and reads back. Spreadsheets treat none of its text as a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_FILE_BYTES
from vsbench.io.compression import decompress_gzip, is_gzip
from vsbench.io.text_files import validate_file

if TYPE_CHECKING:
    import pandas as pd

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate `text`."""
    return f"'{text}" if text.startswith(FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    return text.removeprefix("'")


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV with LF line ends. None and NaN become empty cells."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_convert_cell, row) for row in rows)
    return output.getvalue()


def format_csv_row(values: Iterable[object]) -> str:
    """Return `values` as one CSV row, without a line end."""
    return format_csv([values]).removesuffix("\n")


def _convert_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    return None if value != value else value  # NaN


def read_generated_csv(
    path: Path, required_columns: Sequence[str], numeric_dtypes: Mapping[str, str]
) -> "pd.DataFrame":
    """Read a CSV file that vsbench wrote. Columns not in `numeric_dtypes` are categorical text."""
    import pandas as pd

    content = validate_file(path).read_bytes()
    try:
        table = pd.read_csv(
            io.BytesIO(decompress_gzip(content, MAX_FILE_BYTES) if is_gzip(path) else content),
            dtype=object,  # with "category", pandas parses a column of digits as numbers
            keep_default_na=False,
        )
        if missing := [name for name in required_columns if name not in table]:
            raise ValueError(f"it has no column {missing[0]}")
        table = table.astype(numeric_dtypes)  # Python's parser, which round-trips every float
    except ValueError as error:
        raise InputError(
            f"{path} is not as vsbench wrote it ({get_first_line(error)}). "
            "Restore it or move it away."
        ) from None
    text_columns = [name for name in table if name not in numeric_dtypes]
    return table.assign(
        **{name: _categorize_cells(table[name].to_numpy()) for name in text_columns}
    )


def _categorize_cells(cells: Array) -> "pd.Categorical":
    """Return the unescaped `cells`. Most repeat the previous one, so only the others are hashed."""
    import pandas as pd

    is_change = np.ones(len(cells), bool)
    is_change[1:] = cells[1:] != cells[:-1]
    changes = pd.Categorical(cells[is_change]).map(unescape_formula, na_action="ignore")
    return pd.Categorical(changes).take(np.cumsum(is_change) - 1)
