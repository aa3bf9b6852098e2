"""The checks that every method passes, built-in or not. They use its demo config and data."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.formatting import get_first_line
from vsbench.core.method import InputShape, Method, Runtime, TrainingContext
from vsbench.core.scoring_rules import ScoringRules
from vsbench.core.video import Example, Video
from vsbench.datasets.demo import FEATURE_WIDTH, ensure_demo_directory, make_noise_example
from vsbench.datasets.locate import load_dataset
from vsbench.datasets.synthetic_inputs import add_synthetic_inputs, get_synthetic_shapes
from vsbench.methods.configured_method import LoadedMethod
from vsbench.methods.libraries import BASELINES, HARNESS, get_package, is_library
from vsbench.metrics.evaluator import Evaluator
from vsbench.metrics.prediction_checks import validate_method_scores
from vsbench.store.weights import Provenance, extract_verified_weights

LENGTHS = (1, 2, 7, 64, 1294)
TRAINING_VIDEO_COUNT = 13  # of the demo's 20
MIN_TAU = 0.15  # random scores stay below this on the test videos by five standard deviations
TOLERANCE = {"fp32": 1e-4, "bf16": 5e-2}


class CheckSkipped(Exception):
    """A check does not apply to this method or device."""


class CheckResult(NamedTuple):
    check: str
    result: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass
class ConformanceSuite:
    loaded_method: LoadedMethod
    runtime: Runtime
    has_extra_inputs: bool = False
    """Whether the method gets inputs beyond those that it declares."""

    def run_checks(self) -> Iterator[CheckResult]:
        checks: dict[str, Callable[[], str | None]] = {
            "one finite, non-negative score per step": self._check_scores,
            "short and long videos": self._check_lengths,
            "another feature width": self._check_width,
            "trains with validation videos": self._check_validation,
            "repeatable with one seed": self._check_determinism,
            "same alone as in a batch": self._check_batching,
            "saving and loading": self._check_reloading,
            "learns the demo data": self._check_learning,
        }
        if self.loaded_method.cls.takes_any_inputs:
            checks["more inputs"] = self._check_extra_inputs
        for name, check in checks.items():
            try:
                yield CheckResult(name, "passed", check() or "")
            except CheckSkipped as reason:
                yield CheckResult(name, "skipped", str(reason))
            except Exception as error:
                yield CheckResult(name, "failed", self._describe_error(error))

    @cached_property
    def input_shapes(self) -> dict[str, InputShape]:
        """Their width differs from every feature width, so that mixing up the two fails a check."""
        return get_synthetic_shapes(
            self.loaded_method.cls, FEATURE_WIDTH // 2, self.has_extra_inputs
        )

    def _describe_error(self, error: Exception) -> str:
        """Format `error` with the innermost traceback line in the method's own code."""
        location = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
            is_method_module = module == self.loaded_method.cls.__module__
            is_user_code = is_method_module or not (is_library(file) or file.startswith("<frozen"))
            if is_user_code and get_package(module) not in (HARNESS, BASELINES):
                location = f"{Path(file).name}, line {line}: "
        return f"{location}{type(error).__name__}: {get_first_line(error)}"

    @cached_property
    def _training_examples(self) -> list[Example]:
        return self._load_demo_examples(FEATURE_WIDTH)[:TRAINING_VIDEO_COUNT]

    @cached_property
    def _test_examples(self) -> list[Example]:
        return self._load_demo_examples(FEATURE_WIDTH)[TRAINING_VIDEO_COUNT:]

    @cached_property
    def _test_videos(self) -> list[Video]:
        return [example.video for example in self._test_examples]

    @cached_property
    def _trained_method(self) -> Method:
        return _train_method(self.loaded_method, self.runtime, self._training_examples)

    @cached_property
    def _test_scores(self) -> list[Array]:
        return _predict_scores(self._trained_method, self._test_videos)

    @cached_property
    def _two_epoch_method(self) -> LoadedMethod:
        """The method with two epochs, for checks that do not need it to learn."""
        if "epochs" not in self.loaded_method.config:
            return self.loaded_method
        return replace(self.loaded_method, config={**self.loaded_method.config, "epochs": 2})

    def _add_inputs(self, example: Example) -> Example:
        return add_synthetic_inputs(example, self.input_shapes)

    def _load_demo_examples(self, width: int) -> list[Example]:
        return list(
            map(self._add_inputs, load_dataset("tvsum", data=ensure_demo_directory(width)).values())
        )

    def _check_extra_inputs(self) -> str:
        suite = ConformanceSuite(self._two_epoch_method, self.runtime, has_extra_inputs=True)
        suite._check_lengths()
        suite._check_batching()
        suite._check_reloading()
        return ", ".join(suite._trained_method.input_shapes)

    def _check_scores(self) -> str:
        return f"{len(self._test_scores)} videos"

    def _check_lengths(self) -> str:
        examples = [self._add_inputs(make_noise_example(steps, FEATURE_WIDTH)) for steps in LENGTHS]
        _predict_scores(self._trained_method, [example.video for example in examples])
        _train_method(
            self._two_epoch_method, self.runtime, [*examples[:3], *self._training_examples[:2]]
        )
        return f"{', '.join(map(str, LENGTHS))} steps"

    def _check_width(self) -> str:
        width = 3 * FEATURE_WIDTH // 4
        examples = self._load_demo_examples(width)[:4]
        _predict_scores(
            _train_method(self._two_epoch_method, self.runtime, examples), [examples[0].video]
        )
        return f"{width} wide"

    def _check_validation(self) -> None:
        validation = self._test_examples[:2]
        videos = [example.video for example in validation]

        def rate_predictions(predictions: list[Array]) -> float:
            return _compute_mean_tau(
                validation, list(map(validate_method_scores, predictions, videos))
            )

        method = self._two_epoch_method.start(self.runtime)
        method.train(
            self._training_examples[:6], TrainingContext(videos, rate_predictions, validation)
        )
        _predict_scores(method, videos)

    def _check_determinism(self) -> None:
        if self.runtime.device != "cpu":
            raise CheckSkipped("only training on a CPU is deterministic")
        methods = [
            _train_method(self._two_epoch_method, self.runtime, self._training_examples[:6])
            for _ in range(2)
        ]
        first, second = (_predict_scores(method, self._test_videos) for method in methods)
        _require_close(first, second, 0, "Two fits")

    def _check_batching(self) -> None:
        unbatched_scores = [
            _predict_scores(self._trained_method, [video])[0] for video in self._test_videos
        ]
        _require_close(
            unbatched_scores,
            self._test_scores,
            TOLERANCE[self.runtime.precision],
            "Alone and batched",
        )

    def _check_reloading(self) -> None:
        provenance = Provenance(
            self.loaded_method.name,
            config={},
            width=FEATURE_WIDTH,
            features="",
            extractor=None,
            synthetic=True,
        )
        extract_verified_weights(self._trained_method, provenance, self._test_videos)

    def _check_learning(self) -> str:
        if not self.loaded_method.cls.learns:
            raise CheckSkipped("the method sets `learns = False`")
        tau = _compute_mean_tau(self._test_examples, self._test_scores)
        if tau < MIN_TAU:
            raise AssertionError(
                f"τ is {tau:.3f}, and {MIN_TAU} is needed. Adjust the class's `demo`."
            )
        return f"τ = {tau:.3f} on held-out videos"


def _train_method(loaded_method: LoadedMethod, runtime: Runtime, examples: list[Example]) -> Method:
    method = loaded_method.start(runtime)
    method.train(examples, TrainingContext())
    return method


def _predict_scores(method: Method, videos: list[Video]) -> list[Array]:
    return list(map(validate_method_scores, method.predict_many(videos), videos))


def _compute_mean_tau(examples: list[Example], predictions: list[Array]) -> float:
    evaluator = Evaluator.from_rules(ScoringRules(), 0.15, metrics=["kendall"])
    pairs = zip(examples, predictions, strict=True)
    return float(np.mean([evaluator(example, scores)["kendall"] for example, scores in pairs]))


def _require_close(
    first: list[Array], second: list[Array], tolerance: float, description: str
) -> None:
    max_difference = max(np.abs(a - b).max() for a, b in zip(first, second, strict=True))
    if max_difference > tolerance:
        raise AssertionError(f"{description}, the scores differ by up to {max_difference:.2g}.")
