"""Moving a run on SumMe or TVSum from the labels of its file to those that all copies share.

Trials are trained, identified and stored with the steps and labels of their dataset file. An
`EvaluationGrid` converts a run's key and content for scoring, so that runs at any step rate, with
or without `gtsummary`, are comparable.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from vsbench.core.loaded_run import FrameScores, LoadedRun
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.signature import Signature, compute_digest
from vsbench.core.video import Example
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.standard_steps import (
    count_frames_per_step,
    describe_step_rate,
    has_nonstandard_steps,
    is_on_grid,
    load_grid_examples,
)
from vsbench.protocols.signature_fields import compute_test_signature

GRID_FIELDS = ("labels", "annotators", "copy", "sources")
"""The signature fields that depend on the labels."""


@dataclass(frozen=True, eq=False)
class EvaluationGrid:
    id: str
    """The result of `compute_grid_id` for the trials that it applies to."""
    signature_fields: Mapping[str, str]
    """The values of `GRID_FIELDS` at the standard steps."""
    step_rate: str
    """The duration of the trials' steps, or "" if the test videos have the standard steps."""
    load_examples: Callable[[], Mapping[str, Example]]
    """Returns the test examples at the standard steps, by key."""

    def apply_to_signature(self, signature: Signature) -> Signature:
        return replace(signature, **self.signature_fields)  # type: ignore[arg-type]

    def apply_to_key(self, key: RunKey) -> RunKey:
        key = replace(key, signature=self.apply_to_signature(key.signature))
        # Predictions from files have no known features, and may be per frame.
        has_steps = key.features or key.origin == Origin.MEASURED
        return key.replace_features(key.feature_name, self.step_rate) if has_steps else key

    def apply_to_run(self, run: LoadedRun) -> LoadedRun:
        """Return `run` with the grid's labels, and each step's score repeated over its frames."""
        grid_examples = self.load_examples()
        frame_counts = {
            key: count_frames_per_step(example.video)
            for key, example in run.examples.items()
            if has_nonstandard_steps(example.video)
            and not has_nonstandard_steps(grid_examples[key].video)
        }
        return replace(
            run,
            key=self.apply_to_key(run.key),
            examples={key: grid_examples[key] for key in run.examples},
            trials=[
                replace(trial, videos=FrameScores(trial.videos, frame_counts))
                for trial in run.trials
            ],
        )


def compute_grid_id(dataset: str, signature: Signature) -> str:
    """Return the id of the grid for trials with `signature`. All methods of a task share it."""
    return compute_digest([dataset, *(getattr(signature, name) for name in GRID_FIELDS)], 20)


def build_grid(
    signature: Signature, target: Dataset, test_keys: Iterable[str], sources: str | None = None
) -> EvaluationGrid | None:
    """Return the grid for trials with `signature`, or None if their labels need no change.

    `sources` is that signature field at the standard steps, if the training data is known.
    """
    sources, own_examples = sources or signature.sources, target.load_examples(test_keys)
    real_examples = [] if target.synthetic else own_examples.values()
    if sources == signature.sources and all(map(is_on_grid, real_examples)):
        return None
    step_rate = describe_step_rate(example.video for example in real_examples)
    examples = load_grid_examples(target, own_examples)
    resampled = compute_test_signature(examples, [list(examples)], target.synthetic)
    resampled = replace(resampled, sources=sources)
    if step_rate and any(has_nonstandard_steps(example.video) for example in examples.values()):
        resampled = replace(resampled, copy="+".join([*resampled.nonstandard_parts, "steps"]))
    fields = {name: getattr(resampled, name) for name in GRID_FIELDS}
    return EvaluationGrid(
        compute_grid_id(target.name, signature), fields, step_rate, lambda: examples
    )


def move_to_grid(run: LoadedRun, grid: EvaluationGrid | None) -> LoadedRun:
    """Return `run` on `grid`, or unchanged if `grid` is None."""
    return grid.apply_to_run(run) if grid else run
