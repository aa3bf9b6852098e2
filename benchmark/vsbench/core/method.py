"""The interface of a method: a frozen config, `fit` and `predict`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.named_inputs import InputValue, TimedInput
from vsbench.core.video import Example, Video

EpochRow = dict[str, float]
"""One epoch of a history: `epoch` (from 1), `train_loss`, `seconds`, and with evaluation videos
`rating` and `validation_loss`. A named term of the loss adds a column such as `train_loss/TERM`."""


@dataclass(frozen=True)
class Runtime:
    seed: int = 0
    device: str = "cpu"
    precision: str = "fp32"
    engine: str = "tuned"


@dataclass(frozen=True)
class InputShape:
    """The shape of a named input. By default it has one item for the whole video."""

    width: int = 0
    """The width of each vector. It is 0 for strings."""
    per_step: bool = False
    timed: bool = False
    """It is a `TimedInput`."""
    strings: bool = False
    """Its items are strings instead of vectors."""

    @classmethod
    def from_value(cls, value: InputValue) -> "InputShape":
        if isinstance(value, TimedInput):
            return replace(cls.from_value(value.items), per_step=False, timed=True)
        if isinstance(value, np.ndarray):
            return cls(value.shape[-1], per_step=value.ndim == 2)
        return cls(per_step=not isinstance(value, str), strings=True)

    def __str__(self) -> str:
        item = "a string" if self.strings else f"{self.width} values"
        unit = "time span" if self.timed else "step" if self.per_step else "video"
        return f"{item} for each {unit}"


def get_input_shapes(video: Video) -> dict[str, InputShape]:
    """Return the shape of each of the video's inputs, sorted by name."""
    return {name: InputShape.from_value(video.inputs[name]) for name in sorted(video.inputs)}


@dataclass(frozen=True)
class TrainingContext:
    """The initial state, evaluation data and callbacks of one training run."""

    videos: Sequence[Video] = ()
    """Predicted after each epoch. With none, the last epoch is kept."""
    judge: Callable[[list[Array]], float] = lambda predictions: 0.0
    """Rates those predictions; the epoch with the highest rating is kept."""
    validation: Sequence[Example] = ()
    """The same videos with labels, if they are held out. Only these may influence the training."""
    checkpoint: Path | None = None
    report: Callable[[float], None] = lambda fraction_done: None
    report_epoch: Callable[[EpochRow], None] = lambda row: None
    """Gets each epoch's row as it finishes. After a resume, it gets only the new ones."""
    start_from: Mapping[str, Array] | None = None
    """The `state` of the same method after pretraining. It is restored before `fit`."""


@dataclass(frozen=True)
class History:
    epochs: list[EpochRow] = field(default_factory=list)
    chosen: int | None = None
    """The number of the epoch whose weights were kept, counted from 1."""


class Method:
    """Subclass this for a method that needs no network, and `TorchMethod` for one that does."""

    class Config(BaseModel):
        model_config = ConfigDict(
            frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=()
        )

    paper: ClassVar[str] = ""
    fidelity: ClassVar[str] = ""
    version: ClassVar[int] = 1
    """Part of the identity of the method's trials."""
    demo: ClassVar[Mapping[str, Any]] = {}
    """Overrides that make the method small enough for the demo data."""
    untrained: ClassVar[Mapping[str, Any]] = {}
    """Overrides that keep the method's size but need no pretrained weights."""
    needs_features: ClassVar[bool] = True
    inputs: ClassVar[Sequence[str]] = ()
    """What it reads beyond the features, such as `audio`. They arrive in `video.inputs`."""
    feature_substitute: ClassVar[str] = ""
    """An input that it reads instead of the features, if the dataset has that input."""
    takes_any_inputs: ClassVar[bool] = False
    """It also reads a run's other inputs that have a vector per step or per video."""
    usual_shapes: ClassVar[Mapping[str, InputShape]] = {}
    """The shapes in which `methods check` and `profile` generate its inputs. By default an input is
    as wide as the features and has a row per step, except that `text` is one vector, `captions` a
    string per step, and `transcript` and `subtitles` are timed strings."""
    fine_tunes: ClassVar[bool] = True
    """Whether `fit` continues from the state that `restore` set. `--pretrain` requires it."""
    trains_on_validation: ClassVar[bool] = False
    """Whether `fit` learns from `validation` too, which invalidates a score on those videos."""
    uses_device: ClassVar[bool] = False
    """Whether it honours the device and precision in `runtime`."""
    stochastic: ClassVar[bool | None] = None
    """For a method without `fit`: whether each seed needs its own prediction of a video. If None,
    it does once the method reads `runtime.seed` or draws from a global random generator."""
    learns: ClassVar[bool] = True
    """Whether the conformance suite should expect it to beat chance on the demo data."""

    input_shapes: Mapping[str, InputShape] = {}
    """The shapes of its inputs, sorted by name. The harness sets them before it trains or
    restores the method."""
    validation: Sequence[Example] = ()
    """During `fit`: the videos held out from training, if the run's selection rule has any."""
    _training_context = TrainingContext()
    _history = History()

    def __init__(self, config: Config | None = None, runtime: Runtime | None = None) -> None:
        self.config: Any = config or self.Config()
        self.runtime = runtime or Runtime()

    def prepare(self) -> None:
        """Fetch what training needs, such as pretrained weights, before any trial starts."""

    def fit(self, examples: Sequence[Example]) -> None:
        """Learn from the training videos."""

    def predict(self, video: Video) -> Array:
        """Return one finite, non-negative score per step."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict(self, video).")

    def predict_many(self, videos: Sequence[Video]) -> list[Array]:
        return [self.predict(video) for video in videos]

    def train(self, examples: Sequence[Example], context: TrainingContext) -> History:
        """Call `fit` in `context`, and return the history, which is empty without epochs."""
        if examples:
            self.input_shapes = get_input_shapes(examples[0].video)
        if context.start_from is not None:
            width = examples[0].video.features.shape[1] if self.needs_features else 0
            self.restore(
                {name: np.array(value) for name, value in context.start_from.items()}, width
            )
        self._training_context, self.validation = context, list(context.validation)
        try:
            self.fit(examples)
        finally:
            del self._training_context
        return self._history

    def judge(self, predictions: Sequence[Array]) -> float:
        """Rate `predictions`, one per video of `validation`, with the metric that selects epochs.

        Higher is better. It is available only during `fit`.
        """
        if not self._training_context.validation:
            raise InputError(
                f"{type(self).__name__} called `judge`, but this run holds out no validation "
                "videos. Call it only if `self.validation` is not empty."
            )
        return self._training_context.judge(list(predictions))

    def state(self) -> dict[str, Array]:
        """Return what `fit` learned: by default, every attribute that is an array or a number."""
        saved_types = np.ndarray | np.number | float | int
        return {
            name: np.asarray(value)
            for name, value in vars(self).items()
            if isinstance(value, saved_types)
        }

    def restore(self, state: Mapping[str, Array], width: int) -> None:
        """Load a `state` that was learned on features of this `width`."""
        vars(self).update(
            {name: value if value.ndim else value.item() for name, value in state.items()}
        )
