"""The folds that `vsbench.folds()` returns to a custom training loop."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.run_key import Origin
from vsbench.core.video import Example, Video
from vsbench.execution.method_inputs import InputCopier
from vsbench.execution.task import Task
from vsbench.options.commands import CustomLoopOptions
from vsbench.options.parsers import OneOrMany, parse_run_name, to_list
from vsbench.predictions.alignment import align_scores
from vsbench.predictions.model_ids import compute_model_id, hash_program
from vsbench.predictions.saving import reject_reserved_name, save_complete_seeds
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.store.external_trials import ExternalTrial, store_external_trials
from vsbench.store.grid_files import save_grid
from vsbench.store.trial_spec import RunDescription, TrialSpec
from vsbench.store.trials import open_store
from vsbench.summary.score_validation import reject_negative_scores

FoldPredictions = Mapping[str, object] | Sequence[object]
"""A list, array or tensor for each video: by its key or id, or in the order of the videos."""


@dataclass
class _TaskSubmissions:
    """The trials that were submitted through the folds of one task."""

    task: Task
    options: CustomLoopOptions
    program_digest: str
    passes: dict[Hashable, dict[tuple[int, int], ExternalTrial]] = field(default_factory=dict)
    """By run name, inputs and model id: the trials of the current pass, by seed and fold.

    A pass over the folds ends when one of its folds is submitted again.
    """

    @cached_property
    def specs(self) -> list[TrialSpec]:
        """One for each seed and fold, without a method name or inputs."""
        task = self.task
        base_spec = TrialSpec(
            method="",
            code="",
            config={},
            protocol=task.protocol,
            dataset=task.target.name,
            signature=task.signature_with_features,
            folds=len(task.folds),
            selection=task.selection,
            origin=Origin.OWN_LOOP,
        )
        return task.build_trial_specs(base_spec, range(self.options.seeds))

    def add_trial(
        self,
        spec: TrialSpec,
        predictions: Mapping[str, Array],
        examples: list[Example],
        model_id: str,
    ) -> None:
        """Store the trial, and save the scores of its seed if that is complete."""
        task, results_directory = self.task, self.options.results_directory
        content = {
            name: subset.compute_digests(spec.inputs) for name, subset in task.subsets.items()
        }
        trial = ExternalTrial(replace(spec, content=content), predictions, examples)
        pass_trials = self.passes.setdefault((spec.method, spec.inputs, model_id), {})
        if (spec.seed, spec.fold) in pass_trials:
            pass_trials.clear()
        store = open_store(results_directory)
        save_grid(store, task.grid)
        stored_specs = store_external_trials(
            store,
            [trial],
            RunDescription(features=task.target.feature_name),
            task.list_dataset_records(trial.spec),
            model_id,
            pass_trials.values(),
        )
        pass_trials[spec.seed, spec.fold] = trial

        seed_specs = task.build_trial_specs(stored_specs[0], {spec.seed for spec in stored_specs})
        trials = [store.get_trial(spec) for spec in seed_specs if store.has_trial(spec)]
        if len(trials) >= spec.folds:
            scoring = ScoringConfig.from_options(self.options)
            save_complete_seeds(trials, scoring, results_directory, [task.target])


class CustomLoopFold:
    """One fold with one seed. Its examples and videos are copies, which the caller may modify."""

    def __init__(self, spec: TrialSpec, submissions: _TaskSubmissions) -> None:
        self.dataset, self.number, self.seed = spec.dataset, spec.fold, spec.seed
        self._spec, self._submissions, self._task = spec, submissions, submissions.task

    def __repr__(self) -> str:
        return f"<Fold {self.number} of {self._spec.folds} of {self.dataset}, seed {self.seed}>"

    @cached_property
    def train(self) -> list[Example]:
        return self._input_copier.copy_examples(self._task.load_examples(self._spec.train))

    @cached_property
    def validation(self) -> list[Example]:
        """The examples held out of `train` to select the epoch. Empty under `select="last"`."""
        return self._input_copier.copy_examples(self._task.load_examples(self._spec.validation))

    @cached_property
    def test(self) -> list[Video]:
        """The test videos, without labels."""
        return self._input_copier.copy_videos(self._task.load_examples(self._spec.test))

    def judge(self, scores: FoldPredictions) -> float:
        """Return the selection criterion for `scores` of `validation`. Higher is better."""
        if not self._spec.validation or not self._task.selection.criterion:
            raise InputError('judge() needs validation videos, and select="last" holds none out.')
        examples = self._task.load_examples(self._spec.validation)
        predictions = self._validate_scores(scores, examples, "validation")
        return self._task.selection.compute_mean_criterion(examples, predictions)

    def submit(
        self,
        name: str,
        scores: FoldPredictions,
        inputs: OneOrMany[str] | None = None,
        model_id: str | None = None,
    ) -> None:
        """Store `scores` for the test videos. Once a seed has all its folds, `name` is a run.

        `inputs` names what the model read besides the features. The default is every input.
        Only folds with the same `model_id` share a version of the run. The default is a digest of
        the running program.
        """
        if not isinstance(name, str):
            raise InputError("submit takes the run's name first, and then the scores.")
        name, target = parse_run_name(name, "submit"), self._task.target
        reject_reserved_name(name)
        inputs = target.default_input_names if inputs is None else to_list(inputs)
        if unknown := [input_name for input_name in inputs if input_name not in target.input_names]:
            raise InputError(f"{target.name} has no input {format_list(unknown)}.")
        examples = self._task.load_examples(self._spec.test)
        keys = [example.video.key for example in examples]
        predictions = dict(zip(keys, self._validate_scores(scores, examples, "test"), strict=True))
        spec = replace(self._spec, method=name, inputs=tuple(sorted(set(inputs))))
        if model_id is None:
            model_id = compute_model_id(self._submissions.program_digest)
        self._submissions.add_trial(
            spec, predictions, examples, parse_run_name(model_id, "model_id")
        )

    @cached_property
    def _input_copier(self) -> InputCopier:
        input_names = [set(dataset.input_names) for dataset in self._task.datasets]
        return InputCopier(sorted(set.intersection(*input_names)))

    def _validate_scores(
        self, scores: FoldPredictions, examples: Sequence[Example], split: str
    ) -> list[Array]:
        """Return the aligned scores of each of `examples`. `split` names them in messages."""
        videos = [example.video for example in examples]
        scores_by_id = self._index_by_video_id(scores, videos, split)
        if missing := [video.key for video in videos if video.id not in scores_by_id]:
            raise InputError(
                f"Fold {self.number} has no scores for its {split} videos "
                f"{format_list(missing, 5)}."
            )
        predictions = []
        for video in videos:
            location = f"Fold {self.number}, {video.key}"
            dataset = self._task.subsets[video.dataset].dataset
            prediction = align_scores(scores_by_id[video.id], dataset, video.key, location)
            reject_negative_scores(
                prediction, location, "If they are logits, pass them through a sigmoid."
            )
            predictions.append(prediction)
        return predictions

    def _index_by_video_id(
        self, scores: FoldPredictions, videos: Sequence[Video], split: str
    ) -> Mapping[str, object]:
        if not isinstance(scores, Mapping):
            score_list = list(scores)
            if len(score_list) != len(videos):
                raise InputError(
                    f"Fold {self.number} has {len(videos)} {split} videos, and got scores for "
                    f"{len(score_list)}."
                )
            return {video.id: values for video, values in zip(videos, score_list, strict=True)}
        keys = [video.key for video in videos]
        for video in videos:
            if video.id not in scores and keys.count(video.key) > 1:
                raise InputError(
                    f"Two datasets have a {video.key} among the {split} videos. Give the scores by "
                    "video.id, or as a list."
                )
        by_key = {video.id: scores[video.key] for video in videos if video.key in scores}
        return {**by_key, **scores}


def create_loop_folds(task: Task, options: CustomLoopOptions) -> list[CustomLoopFold]:
    submissions = _TaskSubmissions(task, options, hash_program())
    return [CustomLoopFold(spec, submissions) for spec in submissions.specs]
