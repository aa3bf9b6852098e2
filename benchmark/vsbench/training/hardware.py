"""Selection of the device and the precision."""

import re
import warnings

import torch

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_count, get_first_line
from vsbench.core.method import Runtime
from vsbench.core.progress import warn_once
from vsbench.options.groups import EngineOptions


def resolve_devices(choice: str) -> list[str]:
    """Return every usable GPU for `auto` and `cuda`, or those in a list like `cuda:0,cuda:2`."""
    requested = [name.strip() for name in choice.split(",")]
    if set(requested) == {"cpu"}:
        return requested
    if any(name.startswith("mps") for name in requested):
        raise InputError("--device mps (Apple's GPUs) is not supported. Use --device cpu.")
    errors = {f"cuda:{index}": _find_gpu_error(index) for index in range(torch.cuda.device_count())}
    gpus = [name for name, error in errors.items() if error is None]
    reasons = "".join(f" {error}" for error in dict.fromkeys(errors.values()) if error)
    if choice == "auto" or (choice == "cuda" and gpus):
        if reasons:
            warn_once(f"Using {', '.join(gpus) or 'the CPU'}.{reasons}")
        return gpus or ["cpu"]
    if not set(requested) <= {"cpu", *gpus}:
        available = ", ".join(["cpu", *gpus])
        raise InputError(
            f"--device {choice} is not available. This machine has: {available}.{reasons}"
        )
    return requested


def _find_gpu_error(index: int) -> str | None:
    """Return why torch cannot use the GPU at `index`, or None. This allocates no GPU memory."""
    torch_name = f"torch {torch.__version__}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's warnings duplicate the messages below
        if not torch.cuda.is_available():
            return f"{torch_name} cannot start CUDA: the GPU's driver may be too old for it."
        try:
            major, minor = torch.cuda.get_device_capability(index)
        except RuntimeError as error:
            return f"{torch_name} cannot open cuda:{index}: {get_first_line(error)}"
    if not _has_kernels(major, minor):
        return (
            f"{torch_name} has no kernels for the architecture of cuda:{index}, sm_{major}{minor}."
        )
    return None


def _has_kernels(major: int, minor: int) -> bool:
    """Return whether this torch build supports the compute capability `major`.`minor`.

    Binary kernels (`sm_80`) run on later GPUs of one generation, and PTX (`compute_80`) on all
    later GPUs.
    """
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, built_major, built_minor in builds:
        is_new_enough = (major, minor) >= (int(built_major), int(built_minor))
        if is_new_enough and (kind == "compute" or major == int(built_major)):
            return True
    return not builds  # a build for ROCm names its architectures differently


def resolve_precision(choice: str, device: str) -> str:
    """Resolve `auto` to bf16 only if `device` supports it natively, since emulation is slower."""
    if choice != "auto":
        return choice
    return "bf16" if has_native_bf16(device) else "fp32"


def has_native_bf16(device: str) -> bool:
    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_runtime(uses_device: bool, options: EngineOptions) -> Runtime:
    """Return the runtime for the first device in `options.device`."""
    if not uses_device:
        return Runtime()
    device = resolve_devices(options.device)[0]
    precision = resolve_precision(options.precision, device)
    if options.demo and device == "cpu" and options.precision == "auto":
        precision = "fp32"  # bf16 is faster only on larger matrices than the demo's
    return Runtime(device=device, precision=precision, engine=options.engine)


def describe_device(device: str) -> dict[str, str]:
    if device.startswith("cuda"):
        name = torch.cuda.get_device_name(device)
    else:
        threads = format_count(torch.get_num_threads(), "thread")
        name = f"{torch.cpu.get_capabilities()['cpu_name']}, {threads}"
    return {"device": name, "torch": str(torch.__version__)}


def get_device_cache_bytes(device: torch.device) -> int:
    """Return the bytes of data to cache on `device`: 0 on a CPU, where the datasets cache it."""
    return torch.cuda.mem_get_info(device)[0] // 8 if device.type == "cuda" else 0
