"""Seeding the global random generators, in case a method draws from them."""

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np


def seed_generators(seed: int) -> None:
    """Seed the generators of Python, numpy and, if it is imported, torch."""
    random.seed(seed)
    np.random.seed(seed)
    TORCH_SEEDER.seed = seed
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def have_generators_advanced(seed: int) -> bool:
    """Return whether a global generator has left the state that `seed_generators(seed)` set."""
    numpy_states: tuple[Any, Any] = np.random.get_state(), np.random.RandomState(seed).get_state()
    if random.getstate() != random.Random(seed).getstate() or not all(
        map(np.array_equal, *numpy_states)
    ):
        return True
    if (torch := sys.modules.get("torch")) is None:
        return False
    initial_state = torch.Generator().manual_seed(seed).get_state()
    return not torch.equal(torch.get_rng_state(), initial_state) or any(
        generator.get_offset() for generator in torch.cuda.default_generators
    )


@dataclass
class TorchSeeder:
    """A finder for `sys.meta_path` that seeds torch if a method imports it only as it runs."""

    seed: int = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_seed(torch: ModuleType) -> None:
                execute(torch)
                torch.manual_seed(self.seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign,assignment]
        return spec


TORCH_SEEDER = TorchSeeder()
