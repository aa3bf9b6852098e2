"""A method that supplies a network and its recipe, and leaves the training to the shared loop."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.method import get_input_shapes
from vsbench.core.video import Example, Video
from vsbench.training import cpu_memory
from vsbench.training.batches import BatchLoader
from vsbench.training.passes import evaluate
from vsbench.training.precision import prepare_for_bf16
from vsbench.training.recipe import Recipe
from vsbench.training.trainer import Trainer


class TorchMethod(Recipe):
    """Define `build`. By default the network gives a score per step and learns `gtscore` by MSE.

    `Recipe` lists everything else that a subclass can change.
    """

    def fit(self, examples: Sequence[Example]) -> None:
        torch.manual_seed(self.runtime.seed)
        cpu_memory.limit_kernel_caches(len(examples))
        if self._training_context.start_from is None:
            self.input_shapes = get_input_shapes(examples[0].video)
            self.set_up(examples[0].video.features.shape[1], pretrained=True)
        self._history = Trainer(self, examples, self._training_context).run()

    def set_up(self, width: int, pretrained: bool = False) -> None:
        """Build `network`, and prepare it for the run's device, precision and engine."""
        network = self.build(width)
        if pretrained:
            self.initialise(network)
        if self.runtime.precision == "bf16":
            prepare_for_bf16(network, self.device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device.index or 0)
        if self.device.type == "cpu" and self.runtime.engine != "plain":
            cpu_memory.disable_malloc_trimming()
        self.network = network.to(self.device)

    def predict(self, video: Video) -> Array:
        return self.predict_many([video])[0]

    def predict_many(self, videos: Sequence[Video]) -> list[Array]:
        return evaluate(self, BatchLoader(videos, (), self.device, cache_bytes=0))

    def state(self) -> dict[str, Array]:
        return {
            name: tensor.detach().cpu().numpy()
            for name, tensor in self.network.state_dict().items()
        }

    def restore(self, state: Mapping[str, Array], width: int) -> None:
        self.set_up(width)
        tensors = {name: torch.from_numpy(np.array(values)) for name, values in state.items()}
        try:
            self.network.load_state_dict(tensors)
        except RuntimeError as error:  # after a heading, each line names one mismatch
            reason = str(error).splitlines()[-1].strip()
            raise InputError(
                f"The weights do not fit {type(self).__name__} with this config, features and "
                f"inputs: {reason}"
            ) from None
