"""The training loop.

Each epoch is seeded by its number, and a checkpoint holds all other state that carries over between
epochs. On a CPU, a resumed trial therefore ends exactly as an uninterrupted one.
"""

import math
import random
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from vsbench.core.errors import InputError
from vsbench.core.method import EpochRow, History, TrainingContext
from vsbench.core.progress import warn_once
from vsbench.core.video import Example
from vsbench.training.batches import BatchLoader
from vsbench.training.checkpoint import Checkpoint, StateDict
from vsbench.training.cuda_graphs import GraphCache, create_recorder
from vsbench.training.hardware import get_device_cache_bytes
from vsbench.training.losses import LossMeter, sum_loss_terms
from vsbench.training.method_state import (
    State,
    can_restore,
    capture_attributes,
    is_complete,
    restore_attributes,
)
from vsbench.training.optimizers import Optimizers
from vsbench.training.passes import evaluate, split_into_passes
from vsbench.training.recipe import Recipe, is_overridden


class Trainer:
    """Trains a recipe's network, and then restores the recipe to the selected epoch."""

    def __init__(
        self, recipe: Recipe, examples: Sequence[Example], context: TrainingContext
    ) -> None:
        self.recipe, self.context = recipe, context
        self.config: Recipe.Config = recipe.config
        self.has_custom_step = is_overridden(recipe, "training_step")
        if self.has_custom_step and self.config.batch_size > 1 and not recipe.masks_padding:
            raise InputError(
                f"`training_step` of {type(recipe).__name__} would get padded batches. Use "
                "batch_size=1, or honour `batch.mask` and set `masks_padding = True`."
            )

        self.cache_bytes = (
            0 if recipe.runtime.engine == "plain" else get_device_cache_bytes(recipe.device)
        )
        self.training_loader = self._create_loader(examples)
        if not self.training_loader.videos:
            raise InputError("No training video has a target that this method can learn from.")
        if skipped_count := len(examples) - len(self.training_loader.videos):
            warn_once(
                f"{type(recipe).__name__} skips {skipped_count:,} of {len(examples):,} training "
                "videos, which have no target that it can learn from."
            )
        has_loss = is_overridden(recipe, "loss") or not self.has_custom_step
        self.validation_loader = self._create_loader(context.validation if has_loss else ())
        self.rating_loader = self.validation_loader
        if len(self.validation_loader.videos) != len(context.videos):
            self.rating_loader = BatchLoader(context.videos, (), recipe.device, self.cache_bytes)

        batch_count = math.ceil(len(self.training_loader.videos) / self.config.batch_size)
        self.optimizers = Optimizers(recipe, updates=batch_count * self.config.epochs)
        recorder = create_recorder(recipe)
        if recorder and not self.optimizers.make_capturable(recipe.device):
            recorder = None
        self.graphs: GraphCache[None] = GraphCache(recorder)
        self.meter = LossMeter("train_loss", recipe.device)
        self.history: list[EpochRow] = []
        self.best_state: State | None = None

    def run(self) -> History:
        checkpoint = Checkpoint(self.context.checkpoint, self.recipe.device)
        self._resume(checkpoint)
        while not self._is_finished():
            start = time.perf_counter()
            row = {"epoch": len(self.history) + 1} | self.train_epoch() | self.validate()
            self.history.append(row | {"seconds": time.perf_counter() - start})
            self.optimizers.step_plateau_schedulers(self._filter_row_for_method(row))
            if self.context.videos and self._select_epoch() == len(self.history):
                self.best_state = capture_attributes(self.recipe)
            self.context.report_epoch(dict(self.history[-1]))
            self.context.report(len(self.history) / self.config.epochs)
            if checkpoint.is_due and not self._is_finished():
                self._save(checkpoint)
        if not self.optimizers.rate_was_positive:
            raise InputError(
                f"{type(self.recipe).__name__} made no update at a learning rate above 0, so it "
                "learned nothing. Return a scheduler from `lr_schedule` to have it stepped."
            )
        if self.best_state:
            restore_attributes(self.recipe, self.best_state)
        self.recipe.network.zero_grad()
        return History(self.history, self._select_epoch())

    def train_epoch(self) -> EpochRow:
        """Train for one epoch and return its losses. Only the end synchronizes with the device."""
        seeds = np.random.default_rng([self.recipe.runtime.seed, len(self.history)])
        for seed_generator in (torch.manual_seed, random.seed, np.random.seed):
            seed_generator(int(seeds.integers(2**32)))
        history = [self._filter_row_for_method(row) for row in self.history]
        self.optimizers.scale_rates(self.recipe.lr_factor(history))
        self.recipe.network.train()
        order, batch_size = (
            seeds.permutation(len(self.training_loader.videos)).tolist(),
            self.config.batch_size,
        )
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            if batch_size == 1 and indices[0] in self.training_loader.resident:
                self.graphs.run(indices[0], partial(self.update, indices))
            else:
                self.update(indices)
            self.optimizers.step_update_schedulers()
        losses = self.meter.pop_means(len(order))
        if not math.isfinite(losses["train_loss"]):
            raise FloatingPointError(
                f"The loss is infinite or NaN in epoch {len(self.history) + 1}."
            )
        return losses

    def update(self, indices: list[int]) -> None:
        """Train on the batch of training videos at `indices`."""
        if self.has_custom_step:
            loss = self.recipe.training_step(
                self.training_loader(indices), dict(self.optimizers.by_name)
            )
            self.meter.add(loss, len(indices))
        else:
            self._backpropagate(indices, self.meter)
            self.optimizers.step(recompute=partial(self._backpropagate, indices, None))

    def _backpropagate(self, indices: list[int], meter: LossMeter | None) -> Tensor:
        """Compute a batch's gradients, in as many passes as it takes, and return its loss."""
        self.optimizers.zero_grad()
        recipe, parts = self.recipe, []
        for group in split_into_passes(recipe, self.training_loader, indices):
            batch = self.training_loader(group)
            loss = recipe.loss(recipe.forward(batch), batch)
            part = sum_loss_terms(loss) * len(group)
            if not recipe.sums_losses:
                part = part / len(indices)
            part.backward()
            parts.append(part.detach())
            if meter:
                meter.add(loss, len(group))
        return sum(parts[1:], start=parts[0])

    def validate(self) -> EpochRow:
        """Return the context's rating of the current network, and the validation losses."""
        if not self.context.videos:
            return {}
        meter = LossMeter("validation_loss", self.recipe.device)
        if self.rating_loader is self.validation_loader:
            predictions = evaluate(self.recipe, self.rating_loader, meter)
        else:
            predictions = evaluate(self.recipe, self.rating_loader)
            evaluate(self.recipe, self.validation_loader, meter)
        losses = meter.pop_means(len(self.validation_loader.videos))
        return {"rating": self.context.judge(predictions)} | losses

    def _filter_row_for_method(self, row: EpochRow) -> EpochRow:
        """Return a copy of `row`, without `rating` if that was computed on the test videos."""
        hidden_columns = () if self.context.validation else ("rating",)
        return {column: value for column, value in row.items() if column not in hidden_columns}

    def _select_epoch(self) -> int:
        """Return the number of the epoch whose weights are kept, counted from 1."""
        if not self.context.videos:
            return len(self.history)
        return int(np.argmax([row["rating"] for row in self.history])) + 1

    def _is_finished(self) -> bool:
        epoch_count, patience = len(self.history), self.config.patience
        may_stop_early = bool(self.context.validation and patience and epoch_count)
        return epoch_count >= self.config.epochs or (
            may_stop_early and epoch_count - self._select_epoch() >= patience
        )

    def _create_loader(self, examples: Sequence[Example]) -> BatchLoader:
        """Return a loader for the `examples` whose `targets` are not None."""
        videos, targets = [], []
        for example in examples:
            if (video_targets := self.recipe.targets(example)) is not None:
                videos.append(example.video)
                targets.append(video_targets)
        return BatchLoader(videos, targets, self.recipe.device, self.cache_bytes)

    def _save(self, checkpoint: Checkpoint) -> None:
        if is_complete(self.recipe.memory):
            checkpoint.save(self._collect_state())
        else:
            checkpoint.disable("its `memory` holds an object that is no tensor or plain value")

    def _collect_state(self) -> StateDict:
        return {
            "attributes": capture_attributes(self.recipe),
            "optimizers": self.optimizers.state_dict(),
            "best_state": self.best_state,
            "history": self.history,
        }

    def _resume(self, checkpoint: Checkpoint) -> None:
        """Load the saved state, if there is one and it is complete."""
        schedulers = [
            value for value in vars(self.recipe).values() if isinstance(value, LRScheduler)
        ]
        if checkpoint.path and self.optimizers.has_untracked_scheduler(schedulers):
            checkpoint.disable("its scheduler is neither from `lr_schedule` nor kept on `self`")
        state = checkpoint.load()
        if state is not None and can_restore(self.recipe, state["attributes"]):
            restore_attributes(self.recipe, state["attributes"])
            self.optimizers.load_state_dict(state["optimizers"])
            self.best_state, self.history = state["best_state"], state["history"]
