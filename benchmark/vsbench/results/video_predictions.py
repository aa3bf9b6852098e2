"""Loads the stored runs' predictions for a single video."""

from collections.abc import Sequence

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.loaded_run import LoadedRun, TrialPredictions
from vsbench.core.video import Video, get_video_key
from vsbench.datasets.dataset import make_natural_sort_key
from vsbench.protocols.evaluation_grid import move_to_grid
from vsbench.store.stored_run import StoredRun


def load_runs_for_video(
    video_name: str, stored_runs: Sequence[StoredRun], seed: int | None
) -> list[LoadedRun]:
    """Return each run that tests the video, reduced to its first prediction for it.

    `video_name` is a key, id, name or number. If `seed` is not None, only its trials are used.
    """
    runs: list[LoadedRun] = []
    all_keys: set[str] = set()
    all_names: set[str] = set()
    for run in stored_runs:
        examples = run.load_examples()
        videos = {key: example.video for key, example in examples.items()}
        all_keys.update(videos)
        all_names.update(video.name for video in videos.values() if video.name)
        keys = (key for key, video in videos.items() if video_name.lower() in _get_aliases(video))
        key = next(keys, "")
        for trial in run.trials:
            spec = trial.spec
            if key and seed in (None, spec.seed) and key in map(get_video_key, spec.test):
                scores = {key: trial.load_predictions()[key]}
                predictions = [TrialPredictions(spec.seed, spec.fold, scores)]
                loaded = LoadedRun(run.key, {key: examples[key]}, {spec.fold: [key]}, predictions)
                runs.append(move_to_grid(loaded, run.grid))
                break
    if not runs:
        if seed is not None and not any(seed in run.complete_seeds for run in stored_runs):
            raise InputError(f"No run has the seed {seed}. Seeds count from 0.")
        choices = [*sorted(all_keys, key=make_natural_sort_key), *sorted(all_names - all_keys)]
        validate_choice(video_name, [name for name in choices if name != video_name], "test video")
    return runs


def _get_aliases(video: Video) -> set[str]:
    number = video.key.removeprefix("video_")
    return {name.lower() for name in (video.key, video.id, video.name, number)}
