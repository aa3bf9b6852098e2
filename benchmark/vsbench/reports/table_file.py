"""The TOML file that describes a table."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from vsbench.core.errors import InputError
from vsbench.io.toml_models import StrictModel, read_toml_model
from vsbench.options.parsers import to_list
from vsbench.options.report_commands import TableOptions
from vsbench.reports.renderers.latex_escaping import is_latex_key
from vsbench.reports.table_model import TableWidth
from vsbench.results.published_files import is_file_name

MAX_ROWS = 1000
StringList = Annotated[list[str], BeforeValidator(to_list)]


def _parse_factor_headings(keys: object) -> object:
    """Return the headings by key. If `keys` is a list, each key is its own heading."""
    return keys if isinstance(keys, dict) else {str(key): str(key) for key in to_list(keys)}


class RowSpec(StrictModel):
    method: Annotated[StringList, Field(min_length=1)]
    name: str = ""
    group: str = ""
    cite: StringList = []
    levels: dict[str, bool | int | float | str] = {}
    """Values for the factor columns that the run's config lacks."""
    all_configs: bool = False
    """Whether an ablation expands this row to one row per config of its method."""

    @property
    def citation_keys(self) -> tuple[str, ...]:
        """The keys in `cite`, which commas may separate, as in LaTeX."""
        keys = (key.strip() for text in self.cite for key in text.split(","))
        return tuple(filter(None, keys))


class TableFile(StrictModel):
    rows: Annotated[list[RowSpec], Field(max_length=MAX_ROWS)] = []
    label: str = ""
    width: TableWidth = "auto"
    digits: dict[str, Annotated[int, Field(ge=0, le=6)]] = {}
    factors: Annotated[dict[str, str], BeforeValidator(_parse_factor_headings)] = {}
    """The column headings, by config key."""
    # Defaults for the options of the same names.
    caption: str | None = None
    methods: StringList = []
    metrics: StringList = []
    targets: StringList = []
    protocols: StringList = []
    select: str | None = None
    signatures: StringList = []
    budget: float | str | None = None
    convention: str | None = None
    sources: StringList = []
    intervals: bool | None = None
    spread: str | None = None
    marks: bool | None = None
    chart: bool | None = None
    published: StringList = []
    costs: StringList = []

    def to_options(self, directory: Path) -> dict[str, object]:
        """Return the file's option values, with its paths resolved against `directory`."""

        def resolve_path(name: str) -> str:
            return str(directory / Path(name).expanduser())

        options = self.model_dump(include=set(TableOptions.get_declarations()))
        return options | {
            "factors": list(self.factors),
            "sources": list(map(resolve_path, self.sources)),
            "published": [
                resolve_path(name) if is_file_name(name) else name for name in self.published
            ],
        }


def read_table_file(path: Path) -> TableFile:
    if not path.exists() and not path.suffix:
        raise InputError(f"{path} does not exist. To name a method, write --method {path}.")
    file = read_toml_model(path, TableFile)
    if file.rows and file.methods:
        raise InputError(f"{path} has both methods and [[rows]]. Keep one of them.")
    if file.label and not is_latex_key(file.label):
        raise InputError(f"{path}: a label has only letters, digits and _ : . + / -.")
    return file
