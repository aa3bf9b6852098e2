"""Where a method comes from: all that any process needs to load its class."""

import linecache
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vsbench.core.method import Method
from vsbench.methods import loader
from vsbench.methods.class_snapshot import ClassSnapshot, create_snapshot
from vsbench.methods.dependency_manifest import Environment, hash_variables
from vsbench.methods.libraries import BASELINES, find_package, get_package, list_locations
from vsbench.methods.seeding import TORCH_SEEDER
from vsbench.workers.client import WorkerRequest, get_shared_worker


@dataclass(frozen=True)
class MethodSource:
    module: str | Path
    class_name: str
    environment: Environment
    registered_name: str = ""
    snapshot: ClassSnapshot | None = None
    """If the caller gave the class itself."""

    @classmethod
    def from_reference(cls, reference: loader.Reference) -> "MethodSource":
        if isinstance(reference, str):
            (module, class_name), snapshot = loader.parse_reference(reference), None
        else:
            snapshot = create_snapshot(loader.validate_class(reference, reference))
            module, class_name = reference.__module__, reference.__qualname__
        search_path = loader.build_search_path(module)
        if isinstance(module, Path):
            locations = [module]
        elif module == "__main__":
            locations = list(filter(None, [loader.get_module_file(module)]))
        else:
            locations = list_locations(find_package(get_package(module), search_path))
        directory = locations[0].parent if locations else Path.cwd()
        environment = Environment(Path.cwd(), directory, search_path, hash_variables())
        name = reference if reference in loader.get_entry_points() else ""
        return cls(module, class_name, environment, str(name), snapshot)

    @property
    def is_built_in(self) -> bool:
        """A built-in method keeps no module state and reads only the files in its config."""
        return bool(self.registered_name) and get_package(str(self.module)) == BASELINES

    def call[Result](
        self, function: Callable[[], Result], warm_up: Callable[[], object] | None = None
    ) -> Result:
        """Call `function`, which loads the method, in a new process unless that is built in."""
        if self.is_built_in:
            return function()
        return get_shared_worker().run(WorkerRequest(function, warm_up=warm_up))

    @contextmanager
    def enable_imports(self, read_source: Callable[[str, Path], bytes]) -> Iterator[None]:
        """Let the block import the method's modules, with `read_source(module, path)`."""
        if self.is_built_in:
            yield
            return
        directory = self.module.parent if isinstance(self.module, Path) else None
        with loader.isolate_imports(list(self.environment.search_path), directory, read_source):
            sys.meta_path.insert(0, TORCH_SEEDER)
            yield

    def load_class(self) -> type[Method]:
        if self.snapshot:
            linecache.cache.update(self.snapshot.cell_sources)
            return pickle.loads(self.snapshot.pickled_class)
        cls = loader.import_class(self.module, self.class_name)
        return loader.validate_class(cls, f"{self.module}:{self.class_name}")
