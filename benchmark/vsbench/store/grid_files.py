"""A store's evaluation grids, so that trials at any step rate are scored without the datasets.

A grid is shared by all trials of a task. `grids/ID.json` has its signature fields, and
`grids/ID.npz` its labels.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.video import Example
from vsbench.io.atomic import write_atomically, write_text
from vsbench.protocols.evaluation_grid import GRID_FIELDS, EvaluationGrid
from vsbench.store.label_archive import deserialize_labels, serialize_labels
from vsbench.store.trials import CORRUPTION_ERRORS, Store

FORMAT = 1


def save_grid(store: Store, grid: EvaluationGrid | None) -> None:
    """Write `grid` to `store`, unless it is None or an intact copy is there."""
    if grid is None:
        return
    examples = tuple(grid.load_examples().values())
    with suppress(InputError):
        stored = read_grid(store, grid.id, examples[0].video.dataset)
        if stored and stored.signature_fields == grid.signature_fields and stored.load_examples():
            return
    path = _get_grid_path(store, grid.id)
    with write_atomically(path.with_suffix(".npz")) as file:
        file.write_bytes(serialize_labels(examples))
    fields = {"format": FORMAT, "step_rate": grid.step_rate, **grid.signature_fields}
    write_text(path, json.dumps(fields, indent=1))


def read_grid(store: Store, grid_id: str, dataset: str) -> EvaluationGrid | None:
    """Return the grid `grid_id` of `store`, or None if it has none. Labels are read on demand."""
    path = _get_grid_path(store, grid_id)
    if not path.exists():
        return None

    def load_examples() -> Mapping[str, Example]:
        with _read_file(path.with_suffix(".npz")) as content:
            return deserialize_labels(content, dataset)

    with _read_file(path) as content:
        fields = json.loads(content)
        if fields["format"] <= FORMAT:
            signature_fields = {name: fields[name] for name in GRID_FIELDS}
            return EvaluationGrid(grid_id, signature_fields, fields["step_rate"], load_examples)
    raise InputError(f"{path} was written by a newer vsbench. Upgrade to read it.")


def _get_grid_path(store: Store, grid_id: str) -> Path:
    return store.root / "grids" / f"{grid_id}.json"


@contextmanager
def _read_file(path: Path) -> Iterator[bytes]:
    try:
        yield path.read_bytes()
    except (*CORRUPTION_ERRORS, BadZipFile, ZlibError) as error:
        raise InputError(
            f"{path} is damaged ({get_first_line(error)}). It holds no results: repeat the "
            "command that made the run, which writes it again without training."
        ) from None
