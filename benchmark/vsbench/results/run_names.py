"""The titles and notes that identify runs in a table."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from vsbench.core.formatting import format_count
from vsbench.core.run_details import Verification
from vsbench.core.run_key import Origin, RunKey, format_title
from vsbench.core.scores import RunScores
from vsbench.core.signature import Signature
from vsbench.datasets import catalog
from vsbench.datasets.standard_copy import describe_nonstandard_parts
from vsbench.options.groups import TEST_PEAK
from vsbench.store.stored_run import StoredRun

Qualifiers = dict[str, str]
"""The fields that a title shows as `key=value`, such as {"pretrain": "highlights"}."""
ORIGIN_NOTES = {Origin.SUPPLIED: "supplied from outside", Origin.OWN_LOOP: "user's own loop"}
DISAMBIGUATING_FIELDS: dict[str, Callable[[RunKey], str]] = {
    "search": lambda run: run.lineage.search,
    "inputs": lambda run: run.inputs,
    "pretrain": lambda run: run.pretrain,
    "features": lambda run: run.feature_label,
    "file": lambda run: run.feature_name,
    "origin": lambda run: run.origin,
    "version": lambda run: run.version[:6],
}
"""What distinguishes runs with the same method and settings, in the order that it is tried."""


def build_unique_titles(runs: Iterable[RunKey]) -> dict[RunKey, str]:
    """Return a distinct title for each of `runs`."""
    return {
        run: format_run_title(run, qualifiers) for run, qualifiers in find_qualifiers(runs).items()
    }


def format_run_title(run: RunKey, qualifiers: Qualifiers) -> str:
    return run.method + format_title_suffix(run, qualifiers)


def format_title_suffix(run: RunKey, qualifiers: Qualifiers) -> str:
    """Return what follows the method's name in the title of `run`, with a leading space."""
    suffix = format_title("", str(run.settings), format_qualifiers(qualifiers))
    return f"{suffix} ({run.outdated})" if run.outdated else suffix


def format_qualifiers(qualifiers: Qualifiers) -> str:
    return " ".join(f"{key}={value}" for key, value in qualifiers.items())


def find_qualifiers(runs: Iterable[RunKey]) -> dict[RunKey, Qualifiers]:
    """Return the qualifiers that distinguish each of `runs`, in addition to its settings.

    Two classes with one method name get qualifiers even if their settings differ, and so do two
    code versions on the same feature set.
    """
    runs = list(runs)
    by_method: dict[str, list[RunKey]] = defaultdict(list)
    for run in runs:
        by_method[run.method].append(run)
    qualifiers = {run: _get_code_qualifiers(run, by_method[run.method]) for run in runs}
    for name, get_value in DISAMBIGUATING_FIELDS.items():
        by_title: dict[Hashable, list[RunKey]] = defaultdict(list)
        for run in runs:
            flag = run.outdated if name == "version" else None  # it distinguishes versions already
            by_title[run.title, format_qualifiers(qualifiers[run]), flag].append(run)
        for group in by_title.values():
            if len(set(map(get_value, group))) > 1:
                for run in filter(get_value, group):
                    qualifiers[run][name] = get_value(run)
    return qualifiers


def build_titles_by_task(runs: Sequence[StoredRun]) -> dict[RunKey, str]:
    """Return the title that each of `runs` has in the tables of its task."""
    by_task: dict[Hashable, list[RunKey]] = defaultdict(list)
    for run in runs:
        key, signature = run.key, run.key.signature
        task = key.dataset, key.protocol, signature.splits, signature.selection
        by_task[task, run.is_replaced].append(key)
    return {
        key: title for keys in by_task.values() for key, title in build_unique_titles(keys).items()
    }


def _get_code_qualifiers(run: RunKey, same_name_runs: Iterable[RunKey]) -> Qualifiers:
    home, code = run.lineage.home, run.lineage.code
    others = [
        other
        for other in same_name_runs
        if other.lineage.code and (run.lineage.study or not other.lineage.study)
    ]
    qualifiers = {}
    if home and len({other.lineage.home for other in others}) > 1:
        qualifiers["from"] = home
    current = [
        other
        for other in others
        if other.lineage.home == home
        and other.context.feature_set == run.context.feature_set
        and not other.outdated
    ]
    if code and not run.outdated and len({other.lineage.code for other in current}) > 1:
        qualifiers["code"] = code[:6]
    return qualifiers


def assign_display_names(name: str, runs: Sequence[RunScores]) -> dict[RunScores, str]:
    """Return the user's `name` for each of `runs`, with qualifiers if there are several."""
    qualifiers = find_qualifiers(scores.run for scores in runs)
    return {
        scores: format_title(name, format_qualifiers(qualifiers[scores.run])) for scores in runs
    }


def format_task_name(run: RunKey) -> str:
    return f"{catalog.get_entry(run.dataset).title} {run.protocol}"


def format_dataset_title(dataset: str, signature: Signature) -> str:
    """Return the title of `dataset`, with a note if `signature` has non-standard labels."""
    title = catalog.get_entry(dataset).title
    return (
        f"{title} ({_format_nonstandard_note(signature)})" if signature.nonstandard_parts else title
    )


def describe_ranking_runs(runs: Sequence[RunScores]) -> str:
    """Return what tells `runs` from those of another ranking: `I3D (50 videos, scores only)`."""
    keys = [scores.run for scores in runs if not scores.run.is_reference]
    features = " / ".join(sorted({run.feature_label for run in keys} - {""}))
    details = format_count(len(runs[0].videos), "video")
    if keys and all(run.context.is_scores_only for run in keys):
        details += f", {Verification.SCORES_ONLY}"
    return f"{features} ({details})" if features else details


def get_data_notes(signature: Signature) -> list[str]:
    """Return a note for each way in which the data differs from the dataset of that name."""
    notes = ["synthetic"] if signature.is_synthetic else []
    if signature.nonstandard_parts:
        notes.append(_format_nonstandard_note(signature))
    return notes


def _format_nonstandard_note(signature: Signature) -> str:
    return f"not the standard {describe_nonstandard_parts(signature.nonstandard_parts)}"


def format_run_notes(scores: RunScores, video: str | None = None) -> str:
    """Return the caveats for the table row of `scores`, or for its row on `video`."""
    run, signature = scores.run, scores.run.signature
    notes = get_data_notes(signature)
    if signature.rule == TEST_PEAK and not run.is_reference:
        notes.append(TEST_PEAK)
    if run.origin in ORIGIN_NOTES:
        notes.append(ORIGIN_NOTES[run.origin])
    return "; ".join([*notes, *list_status_notes(scores, video)])


def list_status_notes(scores: RunScores, video: str | None = None) -> list[str]:
    """Return a note each if `scores` are outdated, tuned, incomplete or constant."""
    run = scores.run
    notes = [str(run.outdated)] if run.outdated else []
    if run.lineage.search_size:
        notes.append(f"best of {format_count(run.lineage.search_size, 'config')} on validation")
    if run.part:
        notes.append(f"only {run.part}")
    if constant_videos := scores.constant_videos:
        videos = {video} if video else scores.videos
        if constant_videos >= videos:
            notes.append("collapsed to a constant")
        elif constant_videos & videos:
            notes.append(f"constant on {len(constant_videos)} of {len(videos)} videos")
    return notes
