"""Accumulation of losses and their named terms over an epoch, without host synchronization."""

from collections.abc import Mapping

import torch
from torch import Tensor

from vsbench.core.errors import InputError
from vsbench.core.method import EpochRow
from vsbench.training.recipe import Loss


def sum_loss_terms(loss: Loss) -> Tensor:
    terms = list(loss.values()) if isinstance(loss, Mapping) else [loss]
    if loss is None or not terms:
        raise InputError("`loss` and `training_step` must return a loss, or a dict of its terms.")
    return sum(terms[1:], start=terms[0])


class LossMeter:
    """Gives the history's columns `NAME` for the loss and `NAME/TERM` for each of its terms."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        self.sums: dict[str, Tensor] = {}

    @torch.no_grad()
    def add(self, loss: Loss, video_count: int) -> None:
        """Add `loss`, which is a mean over `video_count` videos."""
        columns = {self.name: sum_loss_terms(loss)}
        if isinstance(loss, Mapping):
            columns |= {f"{self.name}/{term}": value for term, value in loss.items()}
        for column, value in columns.items():
            if column not in self.sums:
                self.sums[column] = torch.zeros((), device=self.device)
            self.sums[column] += value * video_count

    def pop_means(self, video_count: int) -> EpochRow:
        """Return the means over `video_count` videos, and reset the sums to zero."""
        means = {column: total.item() / video_count for column, total in self.sums.items()}
        for total in self.sums.values():
            total.zero_()  # in place, since CUDA graphs write to these tensors' addresses
        return means
