"""A method with its config resolved, which is what a table's row stands for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.method import Method, Runtime
from vsbench.core.signature import compute_digest
from vsbench.io.cache import CacheEntry, get_or_compute, hash_running_code
from vsbench.methods import code_hash
from vsbench.methods.code_hash import SourceFile
from vsbench.methods.configs import ResolvedConfig, resolve_config, validate_keys
from vsbench.methods.dependency_manifest import hash_file
from vsbench.methods.dependency_recorder import DependencyRecorder
from vsbench.methods.description import MethodDescription, Traits, describe_method
from vsbench.methods.libraries import BASELINES, get_package
from vsbench.methods.loader import Reference, validate_class
from vsbench.methods.method_source import MethodSource
from vsbench.methods.seeding import seed_generators

if TYPE_CHECKING:
    from vsbench.datasets.dataset import Dataset


@dataclass(frozen=True)
class ConfiguredMethod:
    """Planning needs only its fields. `load` imports the class, where the method is to run."""

    source: MethodSource
    description: MethodDescription
    resolved: ResolvedConfig
    identity: dict[str, Any]
    """The config, with the hash of its file in place of each `Path`."""
    code_hashes: Mapping[str, str]
    """The parts of the code hash, by module or attribute name."""

    @property
    def traits(self) -> Traits:
        return self.description.traits

    @property
    def name(self) -> str:
        """What tables show. It is no part of a trial's key."""
        return self.traits.name

    @property
    def config(self) -> dict[str, Any]:
        return self.resolved.values

    @property
    def changes(self) -> dict[str, Any]:
        return self.resolved.changes

    @cached_property
    def code(self) -> str:
        """The code hash."""
        return hash_code(self.description)

    @property
    def user_sources(self) -> list[SourceFile]:
        """Its source files that do not come with vsbench."""
        return [file for file in self.description.sources if get_package(file.module) != BASELINES]

    def select_inputs(self, dataset: "Dataset") -> tuple[str, ...]:
        """Return its declared inputs, and the optional ones that `dataset` can supply."""
        names, substitute = set(self.traits.inputs), self.traits.feature_substitute
        if self.traits.takes_any_inputs:
            names.update(filter(dataset.holds_arrays, dataset.default_input_names))
        if substitute and (dataset.synthetic or substitute in dataset.input_names):
            names.add(substitute)
        return tuple(sorted(names))

    def needs_features_with(self, inputs: Sequence[str]) -> bool:
        return self.traits.needs_features and self.traits.feature_substitute not in inputs

    @contextmanager
    def load(
        self, journal: Path | None = None, store: Path | None = None
    ) -> Iterator["LoadedMethod"]:
        """Import the class from the source code that was hashed, whatever its files now hold.

        With a `journal`, what the method reads outside `store` is recorded there from now on.
        """
        self.validate_unchanged()
        planned = {file.path: file.source for file in self.description.sources}
        recorder = self._create_recorder(journal, store) if journal else None

        def read_source(module: str, path: Path) -> bytes:
            if path not in planned and recorder:
                recorder.record_source(path)
            return planned[path] if path in planned else path.read_bytes()

        with self.source.enable_imports(read_source):
            cls = self.source.load_class()
            if self.source.snapshot:
                self.source.snapshot.restore_values(self.code_hashes)
            if recorder:
                recorder.record_imports(self.description.imports)
            yield LoadedMethod(cls, self.name, self.config)
            if recorder:  # again, since a function may have extended `sys.path`
                recorder.record_imports(self.description.imports)
                recorder.stop()

    def _create_recorder(self, journal: Path, store: Path | None) -> DependencyRecorder | None:
        if self.source.is_built_in:
            return None
        packages, environment = self.description.method_packages, self.source.environment
        in_key = _list_config_files(self.resolved).values()
        recorder = DependencyRecorder(
            journal, environment, packages, [*filter(None, [store]), *map(Path.absolute, in_key)]
        )
        recorder.install()
        recorder.record_config_files(self.config.values())
        return recorder

    def validate_unchanged(self) -> None:
        """Raise InputError if the harness or a file in the config differs from the planned one."""
        harness = _hash_harness(self.traits.uses_device)
        changed = [name for name in harness if harness[name] != self.code_hashes.get(name)]
        identity = _identify_config(self.resolved)
        changed += [
            str(self.config[key]) for key in identity if identity[key] != self.identity[key]
        ]
        if changed:
            raise InputError(f"{format_list(changed)} changed after the trials were planned.")


@dataclass(frozen=True)
class LoadedMethod:
    cls: type[Method]
    name: str
    config: Mapping[str, Any]

    def create(self, runtime: Runtime | None = None) -> Method:
        return self.cls(self.cls.Config(**self.config), runtime)

    def start(self, runtime: Runtime) -> Method:
        """Create an instance for training, after seeding the global generators."""
        seed_generators(runtime.seed)
        return self.create(runtime)


@contextmanager
def load_in_process(
    reference: Reference, overrides: Mapping[str, object], demo: bool = False
) -> Iterator[LoadedMethod]:
    """Load a method only in this process, where a debugger reaches it. It gets no identity."""
    source = MethodSource.from_reference(reference) if isinstance(reference, str) else None
    with source.enable_imports(code_hash.read_source) if source else nullcontext():
        cls = source.load_class() if source else validate_class(reference, reference)
        traits = Traits.from_class(cls, source.registered_name if source else "")
        validate_keys(overrides, traits.config_keys, traits.name)
        yield LoadedMethod(
            cls, traits.name, resolve_config(cls, traits.name, overrides, demo).values
        )


def configure_method(
    reference: Reference, overrides: Mapping[str, object], demo: bool = False
) -> ConfiguredMethod:
    [method] = configure_grid(reference, [overrides], None, demo)
    return method


def configure_grid(
    reference: Reference,
    override_sets: Sequence[Mapping[str, object]],
    epochs: int | None,
    demo: bool,
) -> list[ConfiguredMethod]:
    """Configure one method with each of `override_sets`, and with `epochs` if it has that key."""
    methods = _configure(reference, override_sets, epochs, demo)
    for method, overrides in zip(methods, override_sets, strict=True):
        validate_keys(overrides, method.traits.config_keys, method.name)
    return methods


def configure_methods(
    references: Sequence[Reference], overrides: Mapping[str, object], epochs: int | None, demo: bool
) -> list[ConfiguredMethod]:
    """Give each of `overrides` to the methods that have its key; at least one must."""
    methods = [
        _configure(reference, [overrides], epochs, demo)[0]
        for reference in dict.fromkeys(references)
    ]
    names = [method.name for method in methods]
    keys = {key for method in methods for key in method.traits.config_keys}
    validate_keys(overrides, keys, format_list(names))
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"Two methods are called {format_list(duplicates)}. Give one class another `name`."
        )
    return methods


def get_traits(reference: Reference) -> Traits:
    return describe_method(MethodSource.from_reference(reference), [], demo=False).traits


def _configure(
    reference: Reference,
    override_sets: Sequence[Mapping[str, object]],
    epochs: int | None,
    demo: bool,
) -> list[ConfiguredMethod]:
    source, shared = MethodSource.from_reference(reference), {"epochs": epochs} if epochs else {}
    description = describe_method(
        source, [{**overrides, **shared} for overrides in override_sets], demo
    )
    hashes = _list_code_hashes(description)
    configs, description = description.configs, description.model_copy(update={"configs": []})
    return [
        ConfiguredMethod(source, description, config, _identify_config(config), hashes)
        for config in configs
    ]


def hash_code(description: MethodDescription) -> str:
    return compute_digest(_list_code_hashes(description), 16)


def _list_code_hashes(description: MethodDescription) -> dict[str, str]:
    return description.hashes | _hash_harness(description.traits.uses_device)


def _list_config_files(config: ResolvedConfig) -> dict[str, Path]:
    paths = {key: Path(str(config.values[key])) for key in config.path_keys}
    return {key: path for key, path in paths.items() if path.is_file()}


def _identify_config(config: ResolvedConfig) -> dict[str, Any]:
    return config.values | {
        key: hash_file(path) for key, path in _list_config_files(config).items()
    }


@cache
def _hash_harness(has_training_loop: bool) -> dict[str, str]:
    entry = CacheEntry("harness", [hash_running_code(), has_training_loop])
    return get_or_compute(entry, lambda: code_hash.hash_harness(has_training_loop))
