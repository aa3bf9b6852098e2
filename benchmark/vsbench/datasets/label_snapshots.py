"""A copy of an example's arrays, which reveals that a caller has modified one in place."""

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.video import Example


class LabelSnapshot:
    def __init__(self, example: Example) -> None:
        video = example.video
        arrays = (video.picks, video.shots, example.gtscore, example.gtsummary, example.user_scores)
        # Views in memory order: a bytearray compares with a contiguous buffer without a copy.
        self._views = [
            array.reshape(-1, order="A", copy=False) for array in arrays if array is not None
        ]
        self._references = example.user_summary
        self._contents = list(map(bytearray, self._list_buffers()))

    def is_current(self) -> bool:
        """Return whether the example's arrays still have the content of this snapshot."""
        return self._contents == self._list_buffers()

    def _list_buffers(self) -> list[Array]:
        if self._references is None:
            return self._views
        return [*self._views, np.packbits(self._references)]  # most of the bytes
