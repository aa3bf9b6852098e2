"""How a network is trained: every choice that a `TorchMethod` can make, with its default.

An *update* is the work on one batch, and an *epoch* is one pass over the training videos. The loop
that follows a recipe is in `trainer.py`.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from vsbench.core.method import EpochRow, Method, Runtime
from vsbench.core.video import Example
from vsbench.training.batches import Batch, Targets
from vsbench.training.precision import enter_precision

Loss = Tensor | Mapping[str, Tensor]
"""One number, or named terms whose sum is the loss."""


class Recipe(Method):
    class Config(Method.Config):
        epochs: PositiveInt = 100
        lr: PositiveFloat = 1e-3
        weight_decay: NonNegativeFloat = 0.0
        batch_size: PositiveInt = 1
        clip: NonNegativeFloat = 0.0
        """The largest norm of an optimizer's gradients; 0 disables clipping."""
        patience: NonNegativeInt = 30
        """Stop after this many epochs with no better validation score; 0 never stops."""

    uses_device = True
    masks_padding: ClassVar[bool] = False
    """The network honours `batch.mask`. Otherwise it gets one video at a time."""
    whole_batches: ClassVar[bool] = False
    """A batch must not be split into several passes, as with BatchNorm over videos."""
    sums_losses: ClassVar[bool] = False
    """A batch's loss is the sum of its videos' losses instead of their mean."""
    capturable: ClassVar[bool] = False
    """An update is the same tensor operations each time for a video, so it can be a CUDA graph."""

    network: nn.Module

    def __init__(self, config: Method.Config | None = None, runtime: Runtime | None = None) -> None:
        super().__init__(config, runtime)
        self.device = torch.device(self.runtime.device)
        self.memory: dict[str, Tensor] = {}
        """Tensors that training keeps outside the network. Checkpoints include them."""

    def build(self, width: int) -> nn.Module:
        """Return a new network for `width` and `input_shapes`. Its `forward` takes a `Batch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define build(self, width).")

    def initialise(self, network: nn.Module) -> None:
        """Load pretrained weights. Called before training, and not when restoring or profiling."""

    def targets(self, example: Example) -> Targets | None:
        """Return arrays with a row per step, or None to skip the video. It is called once."""
        return {"score": example.scaled_importance}

    def loss(self, output: Any, batch: Batch) -> Loss:
        """Return the loss of the network's `output`, as a mean over the batch's videos."""
        return batch.mean((reshape_to_steps(output, batch) - batch.targets["score"]) ** 2)

    def scores(self, output: Any, batch: Batch) -> Tensor:
        """Convert the network's `output` to scores, as videos × steps."""
        return output

    def optimizer(self, parameters: Sequence[Tensor], **speed: Any) -> Optimizer:
        """Return a torch optimizer. `speed` holds the options of its fused kernel, if any."""
        config = self.config
        return torch.optim.Adam(parameters, config.lr, weight_decay=config.weight_decay, **speed)

    def optimizers(self, **speed: Any) -> Mapping[str, Optimizer]:
        """Return optimizers by name, each for its own part of `self.network`."""
        parameters = [
            parameter for parameter in self.network.parameters() if parameter.requires_grad
        ]
        return {"network": self.optimizer(parameters, **speed)}

    def lr_schedule(self, optimizer: Optimizer, updates: int) -> LRScheduler | None:
        """Return a scheduler for `optimizer`, to be stepped after each of the `updates` updates.

        `ReduceLROnPlateau` is stepped after each epoch instead.
        """
        return None

    def lr_factor(self, history: Sequence[EpochRow]) -> float:
        """Return the multiplier of the learning rate after the epochs in `history`."""
        return 1.0

    def training_step(self, batch: Batch, optimizers: Mapping[str, Optimizer]) -> Loss:
        """Define this to make each update yourself, and return its losses for the history.

        Without it, the loop backpropagates `loss` and steps every optimizer.
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> Any:
        """Return the network's output, computed in the run's precision."""
        with self.autocast():
            return self.network(batch)

    def autocast(self) -> AbstractContextManager[None]:
        """Return a context manager with the run's precision, for calling submodules directly."""
        return enter_precision(self.runtime.precision, self.device)


def is_overridden(recipe: Recipe, name: str) -> bool:
    """Return whether the class of `recipe` overrides the method `name`."""
    return getattr(type(recipe), name) is not getattr(Recipe, name)


def reshape_to_steps(output: Tensor, batch: Batch) -> Tensor:
    """Reshape `output` to videos × steps. An extra axis would broadcast into a wrong loss."""
    shape = batch.features.shape[:2]
    if output.numel() != shape.numel():
        raise ValueError(
            f"The network gave the shape {tuple(output.shape)}, not videos × steps, {tuple(shape)}."
        )
    return output.reshape(shape)
