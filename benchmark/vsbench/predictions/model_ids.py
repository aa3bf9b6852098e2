"""The default model id of external predictions. Only trials with one id share a run's version."""

import hashlib
import os
import re
import sys
import uuid
from collections.abc import Sequence, Set
from pathlib import Path

from vsbench.core.signature import compute_digest
from vsbench.methods.code_hash import SourceFile, find_sources, hash_sources

PROCESS_ID = uuid.uuid4().hex
INDEX_WORDS = "fold|split|seed|task|index|job|gpu|cuda|device"
INDEX_PATTERN = re.compile(rf"(?i)((?:{INDEX_WORDS})s?(?:[-_]?(?:id|index|number))?[-_=: ]?)[\d,]+")
CONFIG_FILE_PATTERN = re.compile(
    r"(?i)(\.(ya?ml|toml|ini|cfg|conf|gin|env)|(conf|cfg|param|setting)[^/]*(/[^/]*)?\.json)$"
)
# Variables that describe where a process runs, and so differ between the folds of one model.
HOST_VARIABLE_PATTERN = re.compile(r"^(SLURM|PBS_|SGE_|LSB_|CUDA_|MASTER_|TMP|HOSTNAME|LOCAL_RANK)")


def get_job_array_id() -> str:
    """Return a model id for the Slurm job array of this process, or "" outside an array."""
    job_id = os.environ.get("SLURM_ARRAY_JOB_ID")
    return f"array-{job_id}" if job_id else ""


def hash_program() -> str:
    """Return a digest of the main script, its own modules, its settings and its job array.

    A process without a script, such as a notebook, has a digest that no other process has.
    """
    path = Path(getattr(sys.modules["__main__"], "__file__", ""))
    if not path.is_file():
        return PROCESS_ID
    sources = find_sources([SourceFile("__main__", path, path.read_bytes())], ())
    arguments = sys.argv[1:]
    names = {text for file in sources for text in file.syntax.strings}
    names.update(argument.rpartition("=")[2] for argument in arguments)
    settings = [
        mask_indices(arguments),
        _list_variables(names),
        _hash_config_files(names, [Path(), path.parent]),
    ]
    return compute_digest([hash_sources(sources), settings, get_job_array_id()])


def _list_variables(names: Set[str]) -> list[str]:
    """Return `NAME=value` for the environment variables in `names`, with indices masked."""
    return [
        mask_indices([f"{name}={os.environ[name]}"])
        for name in sorted(os.environ.keys() & names)
        if not HOST_VARIABLE_PATTERN.search(name)
    ]


def _hash_config_files(names: Set[str], directories: Sequence[Path]) -> list[str]:
    """Hash the config files that `names` name in `directories`, except those of one fold or seed.

    Other files are omitted, because a script's outputs and checkpoints change from fold to fold.
    """
    paths = [
        directory / name
        for name in sorted(names)
        if CONFIG_FILE_PATTERN.search(name) and not INDEX_PATTERN.search(name)
        for directory in directories
    ]
    # Path.is_file raises for a name that is too long, on Python 3.12.
    files = filter(os.path.isfile, paths)
    return sorted({hashlib.sha256(file.read_bytes()).hexdigest() for file in files})


def compute_model_id(program_digest: str) -> str:
    """Return the default model id. In a notebook, it changes with each executed cell."""
    cells = getattr(sys.modules["__main__"], "_ih", ())  # IPython's input history
    return compute_digest([program_digest, len(cells)])


def mask_indices(arguments: list[str]) -> str:
    """Join `arguments`, without the integers that select a fold, a seed or a device.

    Those are the integers after one of `INDEX_WORDS`, and those that are no option's value.
    """
    masked = [
        "0" if argument.isdecimal() and not previous.startswith("-") else argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
    ]
    return INDEX_PATTERN.sub(r"\1", " ".join(masked))
