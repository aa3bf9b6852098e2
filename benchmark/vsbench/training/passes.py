"""Grouping of videos into forward passes, and prediction of their scores."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from vsbench.core.arrays import Array
from vsbench.training.batches import BatchLoader, group_by_length
from vsbench.training.losses import LossMeter
from vsbench.training.recipe import Recipe, reshape_to_steps

# Padded steps in one forward pass. A CPU gains nothing from more, and would only pad more.
MAX_CPU_STEPS, MAX_GPU_STEPS = 1024, 32768


def split_into_passes(
    recipe: Recipe, loader: BatchLoader, indices: Sequence[int]
) -> list[list[int]]:
    """Split the videos at `indices` into groups, one per forward pass."""
    if recipe.whole_batches and recipe.network.training:
        max_steps = sys.maxsize
    elif recipe.masks_padding:
        max_steps = MAX_CPU_STEPS if recipe.device.type == "cpu" else MAX_GPU_STEPS
    else:
        max_steps = 0
    return group_by_length({index: loader.videos[index].n_steps for index in indices}, max_steps)


@torch.no_grad()
def evaluate(recipe: Recipe, loader: BatchLoader, meter: LossMeter | None = None) -> list[Array]:
    """Return the scores of each of the loader's videos, and add their losses to `meter`."""
    recipe.network.eval()
    scores: dict[int, Tensor] = {}
    for group in split_into_passes(recipe, loader, range(len(loader.videos))):
        batch = loader(group)
        output = recipe.forward(batch)
        # Copied before `loss` runs, so that nothing it changes in place can alter them.
        rows = reshape_to_steps(recipe.scores(output, batch), batch).to(torch.float32, copy=True)
        for index, row in zip(group, rows, strict=True):
            scores[index] = row[: loader.videos[index].n_steps]
        if meter:
            meter.add(recipe.loss(output, batch), len(group))
    return [scores[index].cpu().numpy().copy() for index in sorted(scores)]
