"""Rendering a report's records as CSV and JSON."""

import json
from math import isnan

from vsbench.io.generated_csv import format_csv
from vsbench.reports.table_model import Report


def render_csv(report: Report) -> str:
    columns = report.columns
    rows = ([record.get(name) for name in columns] for record in report.records)
    return format_csv([columns, *rows])


def render_json(report: Report) -> str:
    columns = report.columns
    rows = ({name: _replace_nan(record.get(name)) for name in columns} for record in report.records)
    return "[" + ",\n ".join(map(json.dumps, rows)) + "]\n"


def _replace_nan(value: object) -> object:
    """Return None for NaN, which JSON cannot represent."""
    return None if isinstance(value, float) and isnan(value) else value
