"""A recipe's optimizers and their learning rates.

The rates are changed only as the recipe asks, by `lr_schedule` or `lr_factor`. A scheduler that a
method creates and steps itself is not touched.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from vsbench.core.errors import InputError
from vsbench.core.method import EpochRow
from vsbench.training.checkpoint import StateDict
from vsbench.training.recipe import Recipe, is_overridden


class Optimizers:
    def __init__(self, recipe: Recipe, updates: int) -> None:
        self.by_name = dict(_create_optimizers(recipe))
        self.max_norm: float = recipe.config.clip
        self.initial_rates = [float(group.get("initial_lr", group["lr"])) for group in self._groups]
        self.factor = 1.0
        self.rate_was_positive = False
        """Whether any update so far could change a weight."""
        schedulers = [recipe.lr_schedule(optimizer, updates) for optimizer in self.by_name.values()]
        self.schedulers = [scheduler for scheduler in schedulers if scheduler is not None]
        if self.schedulers and is_overridden(recipe, "lr_factor"):
            raise InputError(
                f"{type(recipe).__name__} sets the learning rate by both `lr_schedule` and "
                "`lr_factor`. Keep one of them."
            )
        for optimizer in self.by_name.values():
            optimizer.register_step_pre_hook(self._prepare_step)

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.by_name.values() for group in optimizer.param_groups]

    def zero_grad(self) -> None:
        for optimizer in self.by_name.values():
            optimizer.zero_grad()

    def step(self, recompute: Callable[[], Tensor]) -> None:
        """Step every optimizer. `recompute` is the closure, for those that require one."""
        for optimizer in self.by_name.values():
            if _needs_closure(type(optimizer).step):
                optimizer.step(recompute)  # type: ignore[arg-type]
            else:
                optimizer.step()

    def _prepare_step(self, optimizer: Optimizer, *_: object) -> None:
        """Record the rate and clip gradients. As a hook, it also runs in a `training_step`."""
        groups = optimizer.param_groups
        if not self.rate_was_positive:
            self.rate_was_positive = any(group["lr"] > 0 for group in groups)
        if self.max_norm:
            parameters = [parameter for group in groups for parameter in group["params"]]
            torch.nn.utils.clip_grad_norm_(parameters, self.max_norm)

    def scale_rates(self, factor: float) -> None:
        """Set each rate to `factor` times its initial value, unless `factor` is unchanged."""
        if factor == self.factor:
            return
        self.factor = float(factor)
        for group, initial in zip(self._groups, self.initial_rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(initial * factor)
            else:
                group["lr"] = initial * factor

    def step_update_schedulers(self) -> None:
        for scheduler in self.schedulers:
            if not isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step()

    def step_plateau_schedulers(self, row: EpochRow) -> None:
        for scheduler in self.schedulers:
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(_get_plateau_metric(scheduler, row))

    def has_untracked_scheduler(self, tracked_schedulers: list[LRScheduler]) -> bool:
        """Return whether a scheduler is in neither `self.schedulers` nor `tracked_schedulers`."""
        scheduled = [scheduler.optimizer for scheduler in [*self.schedulers, *tracked_schedulers]]
        return any(
            "initial_lr" in optimizer.param_groups[0] and optimizer not in scheduled
            for optimizer in self.by_name.values()
        )

    def make_capturable(self, device: torch.device) -> bool:
        """Prepare the optimizers for capture in a CUDA graph, and return whether they support it.

        A graph freezes every plain number, so the rate becomes a tensor. A scheduler may change
        other numbers too, such as the momentum.
        """
        if any("capturable" not in group or "initial_lr" in group for group in self._groups):
            return False
        self.rate_was_positive = any(rate > 0 for rate in self.initial_rates)
        for group in self._groups:
            group.update(capturable=True, lr=torch.tensor(float(group["lr"]), device=device))
        return True

    def state_dict(self) -> StateDict:
        return {
            "optimizers": {
                name: optimizer.state_dict() for name, optimizer in self.by_name.items()
            },
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
            "factor": self.factor,
            "rate_was_positive": self.rate_was_positive,
        }

    def load_state_dict(self, state: StateDict) -> None:
        for scheduler, saved in zip(self.schedulers, state["schedulers"], strict=True):
            scheduler.load_state_dict(saved)
        for name, optimizer in self.by_name.items():
            saved = state["optimizers"][name]
            for saved_group, group in zip(
                saved["param_groups"], optimizer.param_groups, strict=True
            ):
                _match_capture_settings(saved_group, group)
            optimizer.load_state_dict(saved)
        self.factor, self.rate_was_positive = state["factor"], state["rate_was_positive"]


def _match_capture_settings(saved_group: dict[str, Any], group: Mapping[str, Any]) -> None:
    """Give `saved_group` the `capturable` flag and the type of `lr` that `group` has.

    A checkpoint from a CPU can resume on a GPU, where a graph would freeze its float `lr`.
    """
    if "capturable" in group:
        rate = float(saved_group["lr"])
        saved_group["capturable"] = group["capturable"]
        saved_group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def _create_optimizers(recipe: Recipe) -> Mapping[str, Optimizer]:
    """Return the recipe's optimizers, with fused kernels if all of them have one."""
    if recipe.runtime.engine != "plain":
        try:
            return recipe.optimizers(fused=True)
        except TypeError as error:
            if "fused" not in str(error):
                raise
    return recipe.optimizers()


@cache
def _needs_closure(step: Callable[..., object]) -> bool:
    """Return whether `step` requires a closure, as L-BFGS does to evaluate the loss repeatedly."""
    closure = inspect.signature(step).parameters.get("closure")
    return closure is not None and closure.default is inspect.Parameter.empty


def _get_plateau_metric(scheduler: ReduceLROnPlateau, row: EpochRow) -> float:
    if scheduler.mode == "min":
        return row.get("validation_loss", row["train_loss"])
    if "rating" not in row:
        raise InputError(
            "ReduceLROnPlateau(mode='max') follows the validation score, and this run holds out "
            "no validation videos. Use mode='min', which follows the loss."
        )
    return row["rating"]
