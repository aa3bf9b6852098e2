"""The weights that `vsbench summarize` uses by default. Run this module to retrain them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.method import Method, Runtime, TrainingContext
from vsbench.core.video import Example
from vsbench.datasets.locate import load_dataset
from vsbench.io.atomic import write_atomically
from vsbench.io.text_files import get_resource_path
from vsbench.methods.configured_method import configure_method
from vsbench.store.weights import Provenance, extract_verified_weights
from vsbench.summary.keyshots import build_shots_from_starts
from vsbench.summary.kts import segment

FILE = get_resource_path("weights", "ridge-plus-tvsum-inceptionv3.safetensors")
METHOD, BACKBONE, WIDTH = "ridge-plus", "inceptionv3", 2048
CREDIT = "TVSum (Song et al., CVPR 2015)"
# Each topic stores the mean features of one video, which vsbench may not redistribute. With a
# single topic they are never compared, so replacing them with zeros changes no prediction.
OVERRIDES = {"topics": 1}
STREAM_SCALES = {"features": 0.5, "side": 1}
"""Chosen on TVSum and SumMe: see tests/retraining/test_shipped_weights.py."""


def train_shipped_weights(dataset: Path, output: Path) -> None:
    """Train on all of TVSum, from InceptionV3 features in `dataset`, and write `output`."""
    tvsum = load_dataset("tvsum", dataset)
    if tvsum.width != WIDTH or (tvsum.extractor or {}).get("backbone", BACKBONE) != BACKBONE:
        raise InputError(f"{dataset} does not hold features of {BACKBONE}, {WIDTH} wide.")
    examples = [replace_shots_with_kts(example) for example in tvsum.values()]
    method = fit_method(examples)
    state = scale_streams(method.state(), STREAM_SCALES)
    method.restore(state | {"centre": np.zeros_like(state["centre"])}, WIDTH)

    features = f"{BACKBONE} features of {CREDIT}"
    provenance = Provenance(
        METHOD, method.config.model_dump(), WIDTH, features, {"backbone": BACKBONE}, tvsum.synthetic
    )
    with write_atomically(output) as temporary_path:
        extract_verified_weights(method, provenance, [example.video for example in examples]).save(
            temporary_path
        )


def fit_method(examples: Sequence[Example]) -> Method:
    with configure_method(METHOD, OVERRIDES).load() as loaded_method:
        method = loaded_method.start(Runtime())
    method.train(examples, TrainingContext())
    return method


def scale_streams(state: Mapping[str, Array], scales: Mapping[str, float]) -> dict[str, Array]:
    """Return `state` with the coefficients of each stream multiplied by its entry in `scales`."""
    scaled = {f"weights/{name}": scale * state[f"weights/{name}"] for name, scale in scales.items()}
    return {**state, **scaled}


def replace_shots_with_kts(example: Example) -> Example:
    """Return `example` with the shots that `summarize` would find in its features."""
    video = example.video
    shots = build_shots_from_starts(video.picks[segment(video.features)], video.n_frames)
    return replace(example, video=replace(video, shots=shots))


if __name__ == "__main__":
    import typer

    try:
        typer.run(train_shipped_weights)
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None
