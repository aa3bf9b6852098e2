"""What planning needs to know of a method, found by loading it once and then cached."""

import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import pydantic
from pydantic_core import to_jsonable_python

from vsbench.core.method import Method
from vsbench.io.cache import CacheEntry, get_or_compute, hash_running_code
from vsbench.methods import code_hash, loader
from vsbench.methods.code_hash import SourceFile
from vsbench.methods.configs import ResolvedConfig, resolve_config
from vsbench.methods.dependency_manifest import Manifest
from vsbench.methods.dependency_recorder import DependencyRecorder, read_journal
from vsbench.methods.libraries import HARNESS, get_package
from vsbench.methods.method_source import MethodSource
from vsbench.methods.syntax import DISPLAY_ATTRIBUTES


class Traits(pydantic.BaseModel):
    """The class attributes that planning reads."""

    name: str
    uses_device: bool
    needs_features: bool
    inputs: tuple[str, ...]
    feature_substitute: str
    takes_any_inputs: bool
    fine_tunes: bool
    has_fit: bool
    is_zero_shot: bool
    """It overrides neither `fit` nor `train`, so it never sees a training video."""
    stochastic: bool | None
    has_prepare: bool
    config_keys: list[str]
    demo_keys: list[str]
    untrained: dict[str, pydantic.JsonValue]
    trains_on_validation: bool

    @classmethod
    def from_class(cls, method: type[Method], registered_name: str = "") -> "Traits":
        return cls(
            name=registered_name or str(vars(method).get("name", method.__name__)),
            uses_device=method.uses_device,
            needs_features=method.needs_features,
            inputs=tuple(method.inputs),
            feature_substitute=method.feature_substitute,
            takes_any_inputs=method.takes_any_inputs,
            fine_tunes=method.fine_tunes,
            has_fit=method.fit is not Method.fit,
            is_zero_shot=method.fit is Method.fit and method.train is Method.train,
            stochastic=method.stochastic if isinstance(method.stochastic, bool) else None,
            has_prepare=method.prepare is not Method.prepare,
            config_keys=list(method.Config.model_fields),
            demo_keys=list(method.demo),
            untrained=to_jsonable_python(dict(method.untrained)),
            trains_on_validation=method.trains_on_validation,
        )


class MethodDescription(
    pydantic.BaseModel,
    ser_json_bytes="base64",
    val_json_bytes="base64",
    ser_json_inf_nan="constants",
):
    traits: Traits
    home: str
    configs: list[ResolvedConfig]
    sources: list[SourceFile]
    """Its class's file first."""
    hashes: dict[str, str]
    """The method's parts of its code hash, by module or attribute name."""
    method_packages: set[str]
    imports: set[str]
    manifest: Manifest = {}
    """What importing it read."""

    def is_current(self, source: MethodSource) -> bool:
        with suppress(OSError):
            return not source.environment.find_changes(self.manifest) and all(
                code_hash.read_source(file.module, file.path) == file.source
                for file in self.sources
            )
        return False


def describe_method(
    source: MethodSource, override_sets: Sequence[Mapping[str, object]], demo: bool
) -> MethodDescription:
    """Describe the method, with a config for each of `override_sets`.

    With the cached description, a run whose trials are all stored imports neither the method nor
    torch.
    """

    def describe_in_worker() -> MethodDescription:
        task = partial(_load_and_describe, source, override_sets, demo)
        return source.call(task, _import_torch if _needs_torch(source) else None)

    if (entry := _get_cache_entry(source, override_sets, demo)) is None:
        return describe_in_worker()
    document = get_or_compute(
        entry,
        lambda: describe_in_worker().model_dump_json(),
        is_valid=lambda cached: MethodDescription.model_validate_json(cached).is_current(source),
    )
    return MethodDescription.model_validate_json(document)


def _get_cache_entry(
    source: MethodSource, override_sets: Sequence[Mapping[str, object]], demo: bool
) -> CacheEntry | None:
    environment = source.environment
    key = [str(source.module), source.class_name, source.registered_name, demo]
    if not source.is_built_in:
        key += [str(environment.working_directory), *environment.search_path]
    key += [str(environment.method_directory)]
    with suppress(TypeError, ValueError):  # JSON cannot hold the overrides
        key.append(json.dumps(override_sets))
        state = [hash_running_code(), sys.version, pydantic.VERSION]
        return None if source.snapshot else CacheEntry("methods", key, state)
    return None


def _needs_torch(source: MethodSource) -> bool:
    """A worker that imports torch before it forks spares the later trials that import."""
    with suppress(OSError):
        if isinstance(source.module, Path):
            return b"torch" in source.module.read_bytes().lower()
    return bool(source.snapshot and source.snapshot.uses_torch)


def _import_torch() -> None:
    import_module("vsbench.training.torch_method")


def _load_and_describe(
    source: MethodSource, override_sets: Sequence[Mapping[str, object]], demo: bool
) -> MethodDescription:
    loaded: list[SourceFile] = []

    def read_source(module: str, path: Path) -> bytes:
        loaded.append(SourceFile(module, path, code_hash.read_source(module, path)))
        return loaded[-1].source

    with tempfile.TemporaryDirectory() as directory, source.enable_imports(read_source):
        journal, packages = Path(directory, "journal"), {get_package(str(source.module))}
        recorder = DependencyRecorder(journal, source.environment, packages)
        if not source.is_built_in:
            recorder.install()
        description = _describe_class(source, loaded, override_sets, demo)
        if not source.is_built_in:
            recorder.record_imports(description.imports)
            description.manifest = read_journal(journal, source.environment)
            packages |= description.method_packages
            recorder.stop()
        return description


def _describe_class(
    source: MethodSource,
    loaded: list[SourceFile],
    override_sets: Sequence[Mapping[str, object]],
    demo: bool,
) -> MethodDescription:
    cls, snapshot = source.load_class(), source.snapshot
    bases = [base for base in cls.__mro__ if issubclass(base, Method)]
    modules = [base.__module__ for base in bases]
    packages = {*map(get_package, modules), get_package(str(source.module))} - {HARNESS}
    referenced = sorted(snapshot.modules) if snapshot else []
    roots = [
        SourceFile(module, path, code_hash.read_source(module, path))
        for name in (*modules, *referenced)
        for module, path in reversed(list(code_hash.find_module_files(name, packages)))
    ]
    if snapshot and snapshot.script:
        roots.insert(0, SourceFile("__main__", snapshot.script, snapshot.script.read_bytes()))
    first = [file for file in loaded if file.path == source.module]
    sources = [
        replace(file, methods=_list_method_classes(file.module, bases))
        for file in code_hash.find_sources([*first, *roots, *loaded], packages)
    ]
    hashes = code_hash.hash_sources(sources) | {"class": source.class_name}
    if snapshot:
        hashes |= snapshot.restore_values({file.module for file in sources}) | snapshot.hashes
    for name in DISPLAY_ATTRIBUTES:
        if any(name in file.syntax.display_attributes_read for file in sources):
            hashes[f"attribute {name}"] = repr([vars(base).get(name) for base in bases])
    traits = Traits.from_class(cls, source.registered_name)
    imports = {module for file in sources for module in file.syntax.imports}
    return MethodDescription(
        traits=traits,
        home=snapshot.home if snapshot else loader.format_home(source.module, source.class_name),
        configs=[resolve_config(cls, traits.name, overrides, demo) for overrides in override_sets],
        sources=sources,
        hashes=hashes,
        method_packages=packages,
        imports=set(map(get_package, [*imports, *referenced, *modules])),
    )


def _list_method_classes(module: str, bases: Sequence[type]) -> frozenset[str]:
    """Return the method classes in `module`, if it defines one of `bases`."""
    classes = [base for base in bases if base.__module__ == module]
    if classes:
        values = getattr(sys.modules.get(module), "__dict__", {}).values()
        classes += [
            value for value in values if isinstance(value, type) and Method in value.__mro__
        ]
    return frozenset(cls.__name__ for cls in classes)
