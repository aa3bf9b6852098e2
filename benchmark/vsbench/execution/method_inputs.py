"""Copies of videos and labels for a method, with only the inputs that it declared.

A method that modifies them affects no other trial and no score. A read-only flag is not enough,
since `torch.from_numpy` ignores it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vsbench.core.arrays import Array
from vsbench.core.method import InputShape, Method
from vsbench.core.named_inputs import InputValue, copy_input
from vsbench.core.video import Example, Video
from vsbench.datasets.dataset import Dataset, LazyInputs


class InputCopier:
    def __init__(
        self, inputs: Sequence[str], synthetic_shapes: Mapping[str, InputShape] | None = None
    ) -> None:
        """`synthetic_shapes` has the shapes of inputs that synthetic datasets do not hold."""
        self._inputs, self._synthetic_shapes = inputs, synthetic_shapes or {}
        self._last_read: dict[str, tuple[Video, InputValue]] = {}

    def copy_examples(self, examples: Iterable[Example]) -> list[Example]:
        return [
            Example(
                self._copy_video(example),
                gtscore=_copy_labels(example.gtscore),
                gtsummary=_copy_labels(example.gtsummary),
                user_summary=_copy_labels(example.user_summary),
                user_scores=_copy_labels(example.user_scores),
            )
            for example in examples
        ]

    def copy_videos(self, examples: Iterable[Example]) -> list[Video]:
        """Return the videos of `examples`, without their labels."""
        return [self._copy_video(example) for example in examples]

    def _copy_video(self, example: Example) -> Video:
        video, inputs = example.video, example.video.inputs
        if missing := {
            name: shape for name, shape in self._synthetic_shapes.items() if name not in inputs
        }:
            from vsbench.datasets.synthetic_inputs import add_synthetic_inputs

            inputs = {**inputs, **add_synthetic_inputs(example, missing).video.inputs}
        copy = replace(video, picks=video.picks.copy(), shots=video.shots.copy())
        features = video.read_features
        return replace(
            copy,
            read_features=features and partial(self._read_copy, copy, "", features),
            inputs=LazyInputs(
                self._inputs, lambda name: self._read_copy(copy, name, lambda: inputs[name])
            ),
        )

    def _read_copy(self, video: Video, name: str, read: Callable[[], InputValue]) -> Any:
        """Return a copy of the input `name`, cached until another video's is read."""
        owner, value = self._last_read.get(name, (None, None))
        if owner is not video:
            value = copy_input(read())
            self._last_read[name] = video, value
        return value


def create_input_copier(
    method: type[Method], inputs: Sequence[str], datasets: Sequence[Dataset]
) -> InputCopier:
    if not any(dataset.synthetic for dataset in datasets):
        return InputCopier(inputs)
    from vsbench.datasets.synthetic_inputs import get_synthetic_shapes

    return InputCopier(
        inputs, synthetic_shapes=get_synthetic_shapes(method, datasets[0].width or 0)
    )


def _copy_labels(values: Array | None) -> Array | None:
    return None if values is None else values.copy()
