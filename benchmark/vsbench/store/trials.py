"""The store: a directory for each finished trial, named by its id and written atomically."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import safetensors.numpy
from filelock import FileLock
from safetensors import SafetensorError

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.video import Example, get_video_key
from vsbench.io.atomic import write_atomically
from vsbench.store.label_archive import deserialize_labels, serialize_labels
from vsbench.store.migrations import migrate_spec
from vsbench.store.trial_spec import (
    FORMAT,
    SEARCH_FORMAT,
    RunDescription,
    TrialResult,
    TrialSpec,
    compute_trial_id,
)

SPEC, RESULT, HISTORY = "spec.json", "result.json", "history.json"
PREDICTIONS, LABELS, WEIGHTS = "predictions.safetensors", "labels.npz", "weights.safetensors"
PROGRESS, FAILURE = "progress", "failure.txt"
CHECKPOINT, JOURNAL = "checkpoint.safetensors", "dependencies.jsonl"
MODIFIED_MESSAGE = "it was modified after the trial wrote it"
CORRUPTION_ERRORS = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class Trial:
    directory: Path

    @cached_property
    def spec(self) -> TrialSpec:
        with self._read_file(SPEC) as content:
            fields = json.loads(content)
            if spec := migrate_spec(fields):
                return spec
            if fields["format"] in (FORMAT, SEARCH_FORMAT):
                if compute_trial_id(fields) != self.directory.name:
                    raise ValueError(MODIFIED_MESSAGE)
                return TrialSpec.from_json(fields)
        raise InputError(f"{self.directory} was written by a newer vsbench. Upgrade to read it.")

    @cached_property
    def result(self) -> TrialResult:
        with self._read_file(RESULT) as content:
            return TrialResult.from_json(json.loads(content))

    @property
    def weights_path(self) -> Path:
        return self.directory / WEIGHTS

    @property
    def failure(self) -> str:
        """The first line of an unfinished trial's error, or an empty string."""
        file = self.directory / FAILURE
        return file.read_text(encoding="utf-8").partition("\n")[0] if file.exists() else ""

    def load_history(self) -> list[dict[str, float]]:
        with self._read_file(HISTORY) as content:
            return json.loads(content)

    def load_predictions(self) -> dict[str, Array]:
        """Return the predictions by video key, in the order of `spec.test`."""
        keys = list(map(get_video_key, self.spec.test))
        with self._read_file(PREDICTIONS, self.result.checksums.get(PREDICTIONS)) as content:
            stored = safetensors.numpy.load(content)
            return {key: stored[key] for key in keys}

    def load_examples(self) -> Mapping[str, Example]:
        dataset = self.spec.dataset
        with self._read_file(LABELS, self.result.checksums.get(LABELS)) as content:
            return deserialize_labels(content, dataset)

    @contextmanager
    def _read_file(self, name: str, checksum: str | None = None) -> Iterator[bytes]:
        """Yield the content of file `name`. An error in reading or parsing it raises InputError."""
        try:
            content = (self.directory / name).read_bytes()
            if checksum and _compute_checksum(content) != checksum:
                raise ValueError(MODIFIED_MESSAGE)
            yield content
        except (*CORRUPTION_ERRORS, SafetensorError, BadZipFile, ZlibError) as error:
            raise InputError(
                f"{self.directory / name} is damaged ({get_first_line(error)}). Move that trial's "
                "directory out of the store, and the next run will repeat the trial."
            ) from None


@dataclass(frozen=True)
class Store:
    root: Path

    def __iter__(self) -> Iterator[Trial]:
        paths = sorted(self.root.iterdir(), key=str) if self.root.is_dir() else []
        return (Trial(path) for path in paths if re.fullmatch("[0-9a-f]{20}", path.name))

    def get_trial(self, spec: TrialSpec) -> Trial:
        return Trial(self.root / spec.id)

    def has_trial(self, spec: TrialSpec, weights: bool = False) -> bool:
        trial = self.get_trial(spec)
        return (trial.weights_path if weights else trial.directory).exists()

    def add_trial(
        self,
        spec: TrialSpec,
        result: TrialResult,
        predictions: Mapping[str, Array],
        examples: Sequence[Example],
        history: Sequence[Mapping[str, float]] = (),
        write_weights: Callable[[Path], object] | None = None,
    ) -> None:
        """Store a trial, or only its weights if it exists. The caller holds the trial's lock."""
        trial, work_directory = self.get_trial(spec), self.get_work_directory(spec)
        work_directory.mkdir(parents=True, exist_ok=True)
        if not trial.directory.exists():
            files = {
                PREDICTIONS: safetensors.numpy.save(dict(predictions)),
                LABELS: serialize_labels(tuple(examples)),
            }
            checksums = {name: _compute_checksum(content) for name, content in files.items()}
            result = replace(result, checksums=checksums)
            records = {SPEC: spec.to_json(), RESULT: result.to_json(), HISTORY: history}
            files |= {name: json.dumps(value, indent=1).encode() for name, value in records.items()}
            with write_atomically(trial.directory, work_directory) as directory:
                directory.mkdir()
                for name, content in files.items():
                    (directory / name).write_bytes(content)
                if write_weights:
                    write_weights(directory / WEIGHTS)
        elif write_weights:
            with write_atomically(trial.weights_path, work_directory) as file:
                write_weights(file)
        shutil.rmtree(work_directory, ignore_errors=True)

    def remove_trial(self, trial: Trial) -> None:
        directory = trial.directory
        with self.create_lock(directory.name):
            if directory.exists():  # renamed first, so that no reader sees a partial trial
                shutil.rmtree(directory.rename(directory.with_name(f".removed-{directory.name}")))

    def get_work_directory(self, spec: TrialSpec) -> Path:
        """Return the directory for an unfinished trial's checkpoint, progress and error."""
        return self.root / ".unfinished" / spec.id

    def begin_trial(self, spec: TrialSpec, description: RunDescription) -> None:
        """Write `spec` and `description` to the work directory, so that `runs list` shows it."""
        self.write_work_file(spec, FAILURE, "")
        self.write_work_file(spec, SPEC, json.dumps(spec.to_json()))
        self.write_work_file(spec, RESULT, json.dumps(TrialResult(description).to_json()))

    def list_unfinished_trials(self) -> list[Trial]:
        """Return the trials that began but did not finish. They have no predictions."""
        result_files = sorted((self.root / ".unfinished").glob(f"*/{RESULT}"))
        return [Trial(file.parent) for file in result_files if file.stat().st_size]

    def create_lock(self, name: str, wait: bool = True) -> FileLock:
        """Return a lock that ends with the process. Unless `wait`, a held one raises Timeout."""
        return FileLock(self.root / ".locks" / name, blocking=wait)

    def create_trial_lock(self, spec: TrialSpec, wait: bool = True) -> FileLock:
        """Return the lock that a process holds while it runs or stores the trial."""
        return self.create_lock(spec.id, wait)

    def write_work_file(self, spec: TrialSpec, name: str, text: str) -> None:
        """Write `text` to the trial's work directory. An OSError, as on a full disk, is ignored."""
        with suppress(OSError):
            self.get_work_directory(spec).mkdir(parents=True, exist_ok=True)
            (self.get_work_directory(spec) / name).write_text(text, encoding="utf-8")

    def read_work_file(self, spec: TrialSpec, name: str) -> str:
        with suppress(OSError):
            return (self.get_work_directory(spec) / name).read_text(encoding="utf-8")
        return ""


def open_store(results_directory: Path) -> Store:
    return Store(results_directory.absolute() / "runs")


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
