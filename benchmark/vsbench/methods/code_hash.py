"""The source files in a method's code hash, found by static imports. Nothing is executed."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from vsbench.methods.libraries import (
    BASELINES,
    HARNESS,
    find_package,
    get_package,
    is_library,
    list_locations,
)
from vsbench.methods.syntax import Syntax, parse_syntax

HARNESS_DIRECTORY = Path(__file__).parents[1]
# The harness code that hands a method its data, computes its targets and selects its epoch.
COMMON_FILES = (
    *("core/method.py", "core/video.py", "core/arrays.py", "core/scoring_rules.py"),
    *("core/named_inputs.py", "execution/method_inputs.py", "summary/*.py"),
    "video/text_encoders.py",
    *("protocols/selection_rules.py", "metrics/rank_correlation.py", "metrics/overlap.py"),
)
TRAINING_FILES = ("training/*.py",)


@dataclass(frozen=True)
class SourceFile:
    module: str
    path: Path
    source: bytes = field(repr=False)
    methods: frozenset[str] = frozenset()
    """The names of the method classes that it defines."""

    @property
    def syntax(self) -> Syntax:
        package = self.module if self.path.stem == "__init__" else self.module.rpartition(".")[0]
        return parse_syntax(self.source, package, self.methods)


def read_source(module: str, path: Path) -> bytes:
    """Read a source file. A built-in method is imported once in a process, and so read once."""
    return _read_once(path) if get_package(module) == BASELINES else path.read_bytes()


def find_sources(roots: Iterable[SourceFile], method_packages: Collection[str]) -> list[SourceFile]:
    """Return `roots` and all that they import, in functions too, except for libraries.

    `method_packages` define methods, and count as source code even where they are installed.
    """
    sources = list({file.path: file for file in roots}.values())
    modules, paths = set[str](), {file.path for file in sources}
    for file in sources:  # grows during the iteration
        for imported in sorted(file.syntax.imports - modules):
            modules.add(imported)
            for module, path in find_module_files(imported, method_packages):
                if path not in paths:
                    paths.add(path)
                    sources.append(SourceFile(module, path, read_source(module, path)))
    return sources


def find_module_files(module: str, method_packages: Collection[str]) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of `module` and of its parent packages, except for libraries."""
    package, *submodules = module.split(".")
    if package in (HARNESS, "__main__"):
        return
    for location in list_locations(find_package(package, sys.path)):
        if is_library(location) and package not in method_packages:
            continue
        for depth in range(len(submodules) + 1):
            stem = location.with_name(package).joinpath(*submodules[:depth])
            files = [stem.with_name(stem.name + suffix) for suffix in (".py", *EXTENSION_SUFFIXES)]
            for path in filter(Path.is_file, [stem / "__init__.py", *files]):
                yield ".".join([package, *submodules[:depth]]), path


def hash_sources(sources: Sequence[SourceFile]) -> dict[str, str]:
    """Return the syntax hash of each of `sources`, by module name."""
    hashes: dict[str, str] = {}
    for file in sorted(sources, key=lambda file: file.syntax.digest):  # two can share a name
        hashes[file.module] = hashes.get(file.module, "") + file.syntax.digest
    return hashes


def hash_harness(has_training_loop: bool) -> dict[str, str]:
    """Return the syntax hash of each harness module that can change a prediction, by name."""
    patterns = COMMON_FILES + (TRAINING_FILES if has_training_loop else ())
    paths = [path for pattern in patterns for path in sorted(HARNESS_DIRECTORY.glob(pattern))]
    return {
        ".".join(path.relative_to(HARNESS_DIRECTORY.parent).with_suffix("").parts): (
            parse_syntax(_read_once(path)).digest
        )
        for path in paths
    }


@cache
def _read_once(path: Path) -> bytes:
    return path.read_bytes()
