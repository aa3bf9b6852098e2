"""A trained method in one safetensors file, with its provenance in the metadata.

Format 2 adds the shapes of the method's named inputs to format 1, and format 3 adds the fields
`timed` and `strings` to those shapes.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.method import InputShape, Method, Runtime
from vsbench.core.video import Video
from vsbench.io.text_files import validate_file

FORMAT = 3
VERIFIED_VIDEO_COUNT = 4


class IncompleteStateError(InputError):
    """A method's `state` lacks something that its predictions depend on."""


@dataclass(frozen=True)
class Provenance:
    method: str
    config: dict[str, Any]
    width: int | None
    features: str
    extractor: dict[str, Any] | None
    synthetic: bool
    inputs: dict[str, InputShape] = field(default_factory=dict)


@dataclass(frozen=True)
class Weights:
    state: Mapping[str, Array]
    """The return value of the trained method's `state`."""
    provenance: Provenance

    def restore(self, method: Method) -> None:
        """Load the state and input shapes into `method`, a new instance."""
        method.input_shapes = dict(self.provenance.inputs)
        state = {name: np.array(values) for name, values in self.state.items()}
        method.restore(state, self.provenance.width or 0)

    def save(self, path: Path) -> None:
        metadata = asdict(self.provenance) | {"format": FORMAT}
        path.touch()
        default_mode = path.stat().st_mode  # safetensors makes a file that only its owner can read
        safetensors.numpy.save_file(
            _make_contiguous(self.state), path, metadata={"vsbench": json.dumps(metadata)}
        )
        path.chmod(default_mode)


def extract_verified_weights(
    method: Method, provenance: Provenance, videos: Sequence[Video]
) -> Weights:
    """Return the weights of `method` if an instance restored from them predicts the same scores.

    Raise IncompleteStateError otherwise. The first VERIFIED_VIDEO_COUNT `videos` are compared.
    """
    videos = videos[:VERIFIED_VIDEO_COUNT]
    expected = method.predict_many(videos)
    try:
        # A round trip through the file format, which accepts only numeric arrays.
        state = safetensors.numpy.load(safetensors.numpy.save(_make_contiguous(method.state())))
        weights = Weights(state, replace(provenance, inputs=dict(method.input_shapes)))
        restored = type(method)(method.config, method.runtime)
        weights.restore(restored)
        actual = restored.predict_many(videos)
    except Exception as error:  # the method's own code can raise anything on a missing attribute
        reason = f"it fails ({type(error).__name__}: {get_first_line(error)})"
        raise _make_incomplete_error(provenance, reason) from error
    if not all(map(partial(_are_scores_close, runtime=method.runtime), expected, actual)):
        raise _make_incomplete_error(provenance, "it predicts other scores")
    return weights


def _make_incomplete_error(provenance: Provenance, reason: str) -> IncompleteStateError:
    return IncompleteStateError(
        f"The weights of {provenance.method} cannot be saved: restored from its `state`, {reason}. "
        "Define `state` and `restore` for what `fit` learns beyond arrays and numbers."
    )


def _are_scores_close(expected: Array, actual: Array, runtime: Runtime) -> bool:
    """Compare up to rounding. A GPU's summation order varies, which is visible in bf16."""
    is_gpu_bf16 = runtime.device != "cpu" and runtime.precision == "bf16"
    tolerance = (2e-2 if is_gpu_bf16 else 1e-5) * np.abs(expected).max()
    return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, 0, tolerance)


def _make_contiguous(state: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.asarray(values, order="C") for name, values in state.items()}


def load_weights(path: Path) -> Weights:
    try:
        with safe_open(validate_file(path, limit=None), "np") as file:
            metadata = json.loads((file.metadata() or {})["vsbench"])
            if metadata.pop("format") > FORMAT:
                raise InputError(f"{path} was written by a newer vsbench. Upgrade to read it.")
            inputs = {
                name: InputShape(**shape) for name, shape in metadata.pop("inputs", {}).items()
            }
            names = file.keys()
            state = {name: file.get_tensor(name) for name in names}
            return Weights(state, Provenance(**metadata, inputs=inputs))
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        raise InputError(f"{path} is not a file from `vsbench run --keep-weights`.") from None
