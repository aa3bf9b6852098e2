"""Fingerprints of a run's source and dataset files, which the run index uses to detect edits.

Checking them imports and runs no user code. Paths are saved relative to the store, so a project
may move. A missing file counts as unchanged.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.signature import compute_digest
from vsbench.datasets.dataset import DatasetFiles, InputFile
from vsbench.methods.code_hash import SourceFile
from vsbench.methods.syntax import parse_syntax
from vsbench.store.dataset_subset import DatasetSubset
from vsbench.store.trial_spec import DatasetDigests


@dataclass(frozen=True)
class SourceFingerprint:
    path: Path
    syntax: str
    """The file's syntax hash, which ignores comments and the display names of `methods`."""
    methods: frozenset[str]

    @classmethod
    def from_source_file(cls, file: SourceFile) -> "SourceFingerprint":
        return cls(file.path.resolve(), file.syntax.digest, file.methods)

    @property
    def is_modified(self) -> bool:
        try:
            return parse_syntax(self.path.read_bytes(), "", self.methods).digest != self.syntax
        except OSError:
            return False

    def to_json(self, base: Path) -> dict[str, object]:
        path = os.path.relpath(self.path, base)
        return {"path": path, "syntax": self.syntax, "methods": sorted(self.methods)}

    @classmethod
    def from_json(cls, fields: dict, base: Path) -> "SourceFingerprint":
        return cls(
            _join_normalized(base, fields["path"]), fields["syntax"], frozenset(fields["methods"])
        )


@dataclass(frozen=True)
class PartFingerprint:
    id: str
    """A digest of the part's paths and video keys, which stays equal when its content changes."""
    digest: str


@dataclass(frozen=True)
class DataFingerprint:
    files: DatasetFiles
    keys: tuple[str, ...] | None
    """None for all videos, in which case an added video changes the folds."""
    inputs: tuple[str, ...]
    stamp: str
    """A digest of the files' sizes and times. While it matches, they are not read again."""
    parts: Mapping[str, PartFingerprint]
    """By the part names of `DatasetDigests.compute_part_digests`."""

    @classmethod
    def from_subset(cls, subset: DatasetSubset, digests: DatasetDigests) -> "DataFingerprint":
        files = subset.dataset.files
        keys = None if len(subset.keys) == len(subset.dataset) else subset.keys
        paths = {"": [files.path, files.features], "videos": [files.videos]}
        paths |= {file.name: [file.path] for file in files.inputs}
        parts = {}
        for name, digest in digests.compute_part_digests().items():
            identity = [files.name, name, subset.keys, *_resolve_paths(paths.get(name, paths[""]))]
            parts[name] = PartFingerprint(compute_digest(identity, 16), digest)
        return cls(files, keys, tuple(digests.inputs), subset.dataset.stamp.combined, parts)

    @property
    def id(self) -> str:
        return " ".join(part.id for part in self.parts.values())

    def compute_current_digests(self) -> dict[str, str]:
        """Return each part's current digest by its id; empty if the videos cannot be read."""
        if not all(path.exists() for path in _list_dataset_paths(self.files)):
            return {}
        if self.files.read_stamp().combined == self.stamp:
            return {part.id: part.digest for part in self.parts.values()}
        from vsbench.datasets.locate import open_cached_dataset

        try:
            dataset = open_cached_dataset(self.files)
            subset = DatasetSubset(dataset, self.keys or tuple(dataset))
            digests = subset.compute_digests(self.inputs).compute_part_digests()
        except (InputError, KeyError):
            digests = {}
        return {part.id: digests.get(name, "") for name, part in self.parts.items()}

    def to_json(self, base: Path) -> dict[str, object]:
        files = self.files
        return vars(self) | {
            "files": {
                "name": files.name,
                "path": os.path.relpath(files.path, base),
                "features": files.features and os.path.relpath(files.features, base),
                "inputs": {file.name: os.path.relpath(file.path, base) for file in files.inputs},
                "videos": files.videos and os.path.relpath(files.videos, base),
            },
            "parts": {name: vars(part) for name, part in self.parts.items()},
        }

    @classmethod
    def from_json(cls, fields: dict, base: Path) -> "DataFingerprint":
        paths = fields["files"]
        files = DatasetFiles(
            paths["name"],
            _join_normalized(base, paths["path"]),
            features=paths["features"] and _join_normalized(base, paths["features"]),
            inputs=tuple(
                InputFile(name, _join_normalized(base, path))
                for name, path in paths["inputs"].items()
            ),
            videos=paths["videos"] and _join_normalized(base, paths["videos"]),
        )
        parts = {name: PartFingerprint(**record) for name, record in fields["parts"].items()}
        keys = fields["keys"] and tuple(fields["keys"])
        return cls(files, keys, tuple(fields["inputs"]), fields["stamp"], parts)


def _list_dataset_paths(files: DatasetFiles) -> list[Path]:
    paths = (files.path, files.features, files.videos, *(file.path for file in files.inputs))
    return [path for path in paths if path]


def _resolve_paths(paths: Iterable[Path | None]) -> list[str]:
    return [str(path.resolve()) for path in paths if path]


def _join_normalized(base: Path, relative: str) -> Path:
    return Path(os.path.normpath(base / relative))
