"""CUDA graphs: record an update once for each video, then replay it with one launch.

Each graph has its video's exact length, so nothing is padded and no result changes.
"""

from collections.abc import Callable, Hashable

import torch

from vsbench.core.formatting import get_first_line
from vsbench.core.progress import log
from vsbench.training.recipe import Recipe


class CudaRecorder:
    """Graphs share one memory pool: what one returns is valid only until the next one runs."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream()

    def warm_up[Result](self, function: Callable[[], Result]) -> Result:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = function()
        torch.cuda.current_stream().wait_stream(self.stream)
        return result

    def record[Result](self, function: Callable[[], Result]) -> Callable[[], Result]:
        graph, previous_stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, pool=self.pool, stream=self.stream):
                result = function()
        finally:  # when a capture fails, torch leaves the capture's stream current
            torch.cuda.set_stream(previous_stream)

        def replay() -> Result:
            graph.replay()
            return result

        return replay


def create_recorder(recipe: Recipe) -> CudaRecorder | None:
    """Return None unless the run asks for graphs and the recipe allows them."""
    if recipe.runtime.engine == "graphs" and recipe.device.type == "cuda" and recipe.capturable:
        return CudaRecorder()
    return None


class GraphCache[Result]:
    """Runs a key's function eagerly on the first call, and as a graph from the second call on."""

    def __init__(self, recorder: CudaRecorder | None) -> None:
        self.recorder = recorder
        self.warmed_up_keys: set[Hashable] = set()
        self.replays: dict[Hashable, Callable[[], Result]] = {}

    def run(self, key: Hashable, function: Callable[[], Result]) -> Result:
        if self.recorder is None:
            return function()
        if key not in self.warmed_up_keys:
            self.warmed_up_keys.add(key)
            return self.recorder.warm_up(function)
        if key not in self.replays:
            try:
                self.replays[key] = self.recorder.record(function)
            except RuntimeError as error:  # recording runs no kernel, so nothing has been changed
                reason = get_first_line(error)
                log.warning("This network cannot be captured and runs eagerly: %s", reason)
                self.recorder = None
                return function()
        return self.replays[key]()
