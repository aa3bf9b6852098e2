"""From a task and a method to the list of its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from vsbench.core.errors import InputError
from vsbench.core.fold import Fold
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.core.run_key import RunKey, format_title
from vsbench.core.settings import Settings
from vsbench.core.signature import REAL, SYNTHETIC, Signature
from vsbench.core.video import get_dataset_name
from vsbench.datasets.dataset import Dataset, DatasetFiles
from vsbench.datasets.locate import (
    get_data_directory,
    list_requested_dataset_names,
    open_datasets,
    validate_input_names,
)
from vsbench.execution.numerics import resolve_numerics
from vsbench.execution.reuse import Revision, select_revision
from vsbench.execution.task import (
    Task,
    create_tasks,
    find_used_videos,
    reject_misnamed_key,
    require_matching_features,
    require_matching_inputs,
)
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.commands import RunOptions
from vsbench.options.groups import VALIDATION
from vsbench.protocols.fold_builder import get_protocol, list_video_ids, split_off_validation
from vsbench.protocols.selection_rules import DEFAULT_CRITERIA, SelectionRule
from vsbench.protocols.split_files import find_fixed_split_file, read_split_file
from vsbench.store.fingerprints import DataFingerprint
from vsbench.store.prediction_sets import PredictionSet, select_prediction_set
from vsbench.store.stored_run import StoredRun
from vsbench.store.trial_spec import RunDescription, TrialSpec, build_run_key
from vsbench.store.trials import Store, open_store

PRETRAINING = "pretraining"


@dataclass(frozen=True)
class Job:
    """A trial, with all that a worker needs to run it."""

    spec: TrialSpec
    method: ConfiguredMethod
    videos: Mapping[DatasetFiles, tuple[str, ...]]
    """Each dataset, with the keys that the spec's digests are of."""
    description: RunDescription
    store: Store
    keep_weights: bool
    log: str | None = None
    revision: Revision = field(default_factory=Revision)
    prediction_sets: Mapping[str, PredictionSet] = field(default_factory=dict)
    """For a zero-shot method: its stored predictions, by dataset."""

    @property
    def is_stored(self) -> bool:
        return self.store.has_trial(self.spec, self.keep_weights)

    def __str__(self) -> str:
        spec, title = self.spec, format_title(self.spec.method, str(self.description.settings))
        if spec.protocol == PRETRAINING:
            return f"{title}, pretraining on {spec.dataset}"
        return f"{title} on {spec.dataset}, fold {spec.fold}, seed {spec.seed}"


@dataclass(frozen=True)
class PlannedRun:
    """The trials of one run."""

    task: Task
    jobs: Sequence[Job]
    files: Sequence[DataFingerprint]
    """The datasets that the run reads, for the run index."""
    pretraining: Job | None = None
    study: str = ""
    """The study that the run is a variant in."""
    is_candidate: bool = False
    """Whether it is one of the configs that a search selects from."""

    @property
    def key(self) -> RunKey:
        folds = self.task.folds
        train_videos = sum(len(fold.non_test) for fold in folds) / len(folds)
        key = build_run_key(self.jobs[0].spec, self.jobs[0].description, train_videos)
        return replace(key, lineage=replace(key.lineage, study=self.study))

    def find_stored_run(self) -> StoredRun | None:
        """Return the run if all its trials are stored. A mean over some folds is not comparable."""
        if not all(job.store.has_trial(job.spec) for job in self.jobs):
            return None
        trials = [job.store.get_trial(job.spec) for job in self.jobs]
        return StoredRun(self.key, trials).apply_grid(self.task.grid)


@dataclass(frozen=True)
class Planner:
    """Plans any method's trials on one task, which has been checked for leaks."""

    options: RunOptions
    task: Task
    pretraining: Task | None
    """One fold, with no test videos."""

    def plan_run(self, method: ConfiguredMethod) -> PlannedRun:
        task = self.task
        check_limit(self.options.seeds * len(task.folds), MAX_TRIALS, "trials", "--seeds")
        validate_input_names(method.traits.inputs)
        inputs = method.select_inputs(task.target)
        subsets = [
            *task.subsets.values(),
            *(self.pretraining.subsets.values() if self.pretraining else ()),
        ]
        datasets = [subset.dataset for subset in subsets]
        if method.traits.has_fit:
            reject_misnamed_key(datasets, "gtscore")
        if method.needs_features_with(inputs):
            require_matching_features(datasets, method.name)
        require_matching_inputs(subsets, inputs)

        job = self._create_template_job(method, task, task.signature_with_features, inputs)
        files, pretraining_job = task.list_dataset_records(job.spec), None
        if self.pretraining:
            pretraining_job = self._create_pretraining_job(method, self.pretraining, inputs)
            files += self.pretraining.list_dataset_records(pretraining_job.spec)
            spec = replace(
                job.spec,
                content=pretraining_job.spec.content | job.spec.content,
                pretrain=pretraining_job.spec.dataset,
                starts_from=pretraining_job.spec.id,
            )
            job = replace(job, spec=spec)
        return PlannedRun(
            task, self._expand_job(job, task, self.options.seeds), files, pretraining_job
        )

    def _expand_job(self, job: Job, task: Task, seed_count: int) -> list[Job]:
        """Return `job` for each fold and seed, in the revision that its dependencies select."""
        specs = task.build_trial_specs(job.spec, range(seed_count))
        revision = select_revision(specs, job.method, job.store, self.options.force)
        job = replace(
            job, revision=revision, prediction_sets=self._select_prediction_sets(job, task)
        )
        return [replace(job, spec=revision.apply(spec)) for spec in specs]

    def _select_prediction_sets(self, job: Job, task: Task) -> dict[str, PredictionSet]:
        """Return none for the built-in floors, which predict faster than the store is read."""
        source, traits, force = job.method.source, job.method.traits, self.options.force
        is_floor = source.is_built_in and not (traits.needs_features or job.spec.inputs)
        if is_floor or not traits.is_zero_shot:
            return {}
        videos = (video for fold in task.folds for video in fold.validation + fold.test)
        return {
            name: select_prediction_set(job.store, job.spec, name, source.environment, force)
            for name in sorted(set(map(get_dataset_name, videos)))
        }

    def _create_pretraining_job(
        self, method: ConfiguredMethod, task: Task, inputs: tuple[str, ...]
    ) -> Job:
        if not method.traits.has_fit:
            raise InputError(f"{method.name} has no `fit`, so --pretrain would change nothing.")
        if not method.traits.fine_tunes:
            raise InputError(
                f"{method.name} cannot go on from pretrained weights, so --pretrain would change "
                "nothing. To train it on both datasets, use --protocol augmented."
            )
        signature = Signature(data=SYNTHETIC if task.target.synthetic else REAL)
        template = self._create_template_job(method, task, signature, inputs)
        [job] = self._expand_job(template, task, seed_count=1)
        return replace(job, keep_weights=True)

    def _create_template_job(
        self, method: ConfiguredMethod, task: Task, signature: Signature, inputs: tuple[str, ...]
    ) -> Job:
        """Return a job with the fields that all of a run's trials share."""
        options, numerics = self.options, resolve_numerics(self.options, method)
        spec = TrialSpec(
            method=method.name,
            code=method.code,
            config=method.identity,
            protocol=task.protocol,
            dataset=task.target.name,
            signature=signature,
            folds=len(task.folds),
            content={name: subset.compute_digests(inputs) for name, subset in task.subsets.items()},
            inputs=inputs,
            selection=task.selection,
            precision=numerics.precision,
            engine=numerics.engine,
        )
        settings = Settings.from_values(method.changes | numerics.non_default_settings)
        features = task.target.feature_name if method.needs_features_with(inputs) else ""
        return Job(
            spec,
            method,
            videos={subset.dataset.files: subset.keys for subset in task.subsets.values()},
            description=RunDescription(settings, features, method.description.home),
            store=open_store(options.results_directory),
            keep_weights=options.keep_weights,
            log=options.log,
        )


def create_planners(options: RunOptions) -> list[Planner]:
    """Return a planner for each target."""
    pretraining = _create_pretraining_task(options)
    tasks = create_tasks(options, pretraining_name=pretraining.target.name if pretraining else None)
    for task in tasks:
        if pretraining:
            _validate_pretraining_dataset(task, pretraining.target)
        task.reject_leaks(pretraining.subsets[pretraining.target.name] if pretraining else None)
    return [Planner(options, task, pretraining) for task in tasks]


def _validate_pretraining_dataset(task: Task, pretrained_on: Dataset) -> None:
    name = pretrained_on.name
    if name == task.target.name:
        raise InputError(
            f"--pretrain {name} would train on the test videos of the target. Name another dataset."
        )
    if name in task.subsets and task.subsets[name].dataset.files != pretrained_on.files:
        raise InputError(f"--pretrain calls other files {name} than the run does. Rename them.")


def _create_pretraining_task(options: RunOptions) -> Task | None:
    """Return one fold on the --pretrain dataset, or on the training part of its fixed split."""
    if options.pretrain is None:
        return None
    pretraining_options = replace(options, datasets=(options.pretrain,))
    [name] = list_requested_dataset_names(pretraining_options)
    if name in list_requested_dataset_names(options) and "=" not in options.pretrain:
        pretraining_options = options
    dataset: Dataset = next(
        dataset for dataset in open_datasets(pretraining_options, ()) if dataset.name == name
    )
    fold = Fold(train=list_video_ids([dataset]))
    if file := find_fixed_split_file(dataset, get_data_directory(options)):
        fold = replace(read_split_file(file).resolve_folds(dataset)[0], test=())
    fold = split_off_validation(
        fold, get_protocol(options.protocol).validation, preferred_datasets=[]
    )
    selection = SelectionRule(VALIDATION, DEFAULT_CRITERIA[VALIDATION])
    task = Task(PRETRAINING, dataset, find_used_videos([fold], [dataset]), [fold], selection)
    reject_misnamed_key([dataset], "gtscore")
    selection.validate_examples(task.load_examples(fold.validation))
    return task
