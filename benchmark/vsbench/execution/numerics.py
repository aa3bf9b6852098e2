"""The precision and engine that a trial is planned with."""

import os
import platform
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil

from vsbench.io.cache import CacheEntry, get_file_stamps, get_or_compute, hash_running_code
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.commands import RunOptions


@dataclass(frozen=True)
class Numerics:
    precision: str = "fp32"
    engine: str = "tuned"
    default_precision: str = "fp32"

    @property
    def non_default_settings(self) -> dict[str, str]:
        """The settings that differ from this machine's defaults, which tables show."""
        default = {"precision": self.default_precision, "engine": "tuned"}
        return {
            name: getattr(self, name) for name in default if getattr(self, name) != default[name]
        }


def resolve_numerics(options: RunOptions, method: ConfiguredMethod) -> Numerics:
    if not method.traits.uses_device:
        return Numerics()
    default = (
        _get_slurm_precision(options)
        if options.executor == "slurm"
        else _get_local_precision(options, method)
    )
    precision = default if options.precision == "auto" else options.precision
    return Numerics(precision, options.engine, default)


def _get_slurm_precision(options: RunOptions) -> str:
    from vsbench.execution.cluster_settings import read_cluster_settings
    from vsbench.training.hardware import resolve_precision

    if read_cluster_settings(options.cluster).requests_gpus:  # the nodes cannot be queried here
        return "bf16"
    return resolve_precision("auto", "cpu")


def _get_local_precision(options: RunOptions, method: ConfiguredMethod) -> str:
    """Return the default precision, cached since importing torch would slow a stored run."""
    entry = CacheEntry(
        "precision", [platform.node(), options.device, options.demo], _describe_device_state()
    )
    detect = partial(_detect_precision, options.device, options.demo)
    return get_or_compute(entry, lambda: method.source.call(detect))


def _detect_precision(device: str, demo: bool) -> str:
    from vsbench.training.hardware import resolve_runtime

    return resolve_runtime(True, RunOptions(device=device, demo=demo)).precision


def _describe_device_state() -> list[object]:
    """Return a value that changes with a reboot, the torch version and the visible GPUs."""
    torch = find_spec("torch")
    files = [Path(torch.origin)] if torch and torch.origin else []
    gpus = {name: text for name, text in os.environ.items() if "VISIBLE_DEVICES" in name}
    driver = [
        os.environ.get("LD_LIBRARY_PATH"),
        *get_file_stamps(sorted(Path("/dev").glob("nvidia*"))),
    ]
    return [hash_running_code(), round(psutil.boot_time()), get_file_stamps(files), gpus, driver]
