"""A method with a pretrained part."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import FilePath
from torch import Tensor, nn

from vsbench import TorchMethod, load_weights_into, pretrained_weights


class PretrainedMethod(TorchMethod):
    source: ClassVar[str]
    """`googlenet`, or a timm model."""
    part: ClassVar[str]
    """The name of the submodule that the weights are loaded into."""
    untrained = {"pretrained": False, "weights_file": None}

    class Config(TorchMethod.Config):
        pretrained: bool = True
        weights_file: FilePath | None = None

    @property
    def needs_pretrained_weights(self) -> bool:
        return self.config.pretrained

    def prepare(self) -> None:
        if self.needs_pretrained_weights:
            self._load_weights()

    def initialise(self, network: nn.Module) -> None:
        if self.needs_pretrained_weights:
            load_weights_into(network.get_submodule(self.part), self._load_weights(), self.source)

    def _load_weights(self) -> Mapping[str, Tensor]:
        return pretrained_weights(self.source, self.config.weights_file)
