"""Finding runs by the name that a user gives: a title, a part of one, or a version id."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.run_key import OutdatedReason, RunKey, format_title
from vsbench.core.scores import RunScores
from vsbench.results.run_names import DISAMBIGUATING_FIELDS, build_titles_by_task, format_task_name
from vsbench.store.stored_run import StoredRun

MAX_LISTED_RUNS = 20


def find_runs_by_name(name: str, titles: Mapping[RunKey, str]) -> list[RunKey]:
    """Return the runs in `titles` with `name` as their title or id, or else as part of the title.

    A `name` that has all of a run's settings matches that run, even if its code is older and a run
    with further settings is current. A replaced version matches only by its id. A study's variant
    matches in part only if no other run does, since the leaderboard's titles ignore variants.
    A suffix in parentheses selects by features or status: `ridge (I3D)`, `ridge (older code)`.
    """
    runs = [
        run
        for run in titles
        if run.outdated != OutdatedReason.REPLACED or is_version_named(run, [name])
    ]
    method, qualifiers = split_run_name(name)
    if exact_matches := [
        run
        for run in runs
        if split_run_name(titles[run]) == (method, qualifiers) or name == run.version
    ]:
        return exact_matches
    matches = [
        run
        for run in runs
        if method in _get_method_names(run)
        and qualifiers
        and qualifiers <= _get_qualifiers(run, titles[run])
    ]
    matches = matches or [run for run in runs if name in _get_method_names(run)]
    if not matches and (label := re.fullmatch(r"(.+) \((.+)\)", name.strip())):
        labelled = (run for run in titles if label[2] in (run.feature_label, run.outdated))
        return find_runs_by_name(label[1], {run: titles[run] for run in labelled})
    matches = prefer_named_configuration(name, matches)
    return _prefer_non_variants([run for run in matches if not run.outdated] or matches)


def prefer_own_runs(name: str, runs: Sequence[RunScores]) -> list[RunScores]:
    """Return those of `runs`, the matches of `name`, that are in a store, or else all of them."""
    own_runs = [scores for scores in runs if scores.run.context.is_in_store]
    if own_runs and (others := [scores.run for scores in runs if scores not in own_runs]):
        log.info(
            "On %s, %s selects your own run. Also available: %s.",
            format_task_name(others[0]),
            name,
            format_list(repr(_format_alternative_name(run, own_runs[0].run)) for run in others),
        )
    return own_runs or list(runs)


def _format_alternative_name(run: RunKey, own_run: RunKey) -> str:
    if run.feature_label and run.feature_label != own_run.feature_label:
        return format_title(run.method, str(run.settings), f"features={run.feature_label}")
    return run.version


def pair_by_features(
    firsts: Sequence[RunScores], seconds: Sequence[RunScores]
) -> list[tuple[RunScores, RunScores]]:
    """Return the pairs of two different runs with the same features, or all if there are none."""
    pairs = [(first, second) for first, second in product(firsts, seconds) if first is not second]
    return [
        (first, second)
        for first, second in pairs
        if first.run.feature_label == second.run.feature_label
    ] or pairs


def is_ambiguous(runs: Sequence[RunScores]) -> bool:
    """Return whether `runs`, a name's matches in one ranking, differ in more than features."""
    features = {(scores.run.feature_label, scores.run.features) for scores in runs}
    return len(features) < len(runs) or count_configurations(runs) > 1


def get_configuration(run: RunKey) -> Hashable:
    return run.settings, run.inputs, run.pretrain, run.lineage.home, run.lineage.search


def count_configurations(runs: Iterable[RunScores]) -> int:
    return len({get_configuration(scores.run) for scores in runs})


def prefer_named_configuration(name: str, runs: list[RunKey]) -> list[RunKey]:
    """Narrow `runs` by the settings in `name`, then by its inputs, each time only if any remain."""
    qualifiers = split_run_name(name)[1]
    return _prefer_named_inputs(_prefer_named_settings(runs, qualifiers), qualifiers)


def _prefer_named_inputs(runs: list[RunKey], qualifiers: frozenset[str]) -> list[RunKey]:
    """Return those of `runs` whose inputs and pretraining are in `qualifiers`, or else all."""
    return [
        run
        for run in runs
        if (not run.inputs or f"inputs={run.inputs}" in qualifiers)
        and (not run.pretrain or f"pretrain={run.pretrain}" in qualifiers)
    ] or runs


def _prefer_named_settings(runs: list[RunKey], qualifiers: frozenset[str]) -> list[RunKey]:
    return [run for run in runs if set(str(run.settings).split()) <= qualifiers] or runs


def _prefer_non_variants(runs: list[RunKey]) -> list[RunKey]:
    return [run for run in runs if not run.lineage.study] or runs


def warn_ambiguous_name(name: str, candidates: Mapping[RunKey, str]) -> None:
    """Log that the task of `candidates` is skipped, unless all are variants of a study."""
    if run := next((run for run in candidates if not run.lineage.study), None):
        log.warning(
            "On %s, %s could be %s, so that name selects no run there.",
            format_task_name(run),
            name,
            format_list(map(repr, candidates.values())),
        )


def find_single_run(name: str, runs: Sequence[StoredRun], exact: bool = False) -> StoredRun:
    """Return the one of `runs` that `name` matches, preferring those that are not replaced.

    If `exact`, `name` must be an id or a whole title. Otherwise a run in the store takes precedence
    over a bundle, and a bundle over a run that has only scores.
    """
    if not runs:
        raise InputError(f"There is no run {name!r}: `vsbench runs list` shows none here.")
    titles = build_titles_by_task(runs)
    current_titles = {run.key: titles[run.key] for run in runs if not run.is_replaced}
    matches = [run for run in runs if run.id == name.strip()]
    if not matches and name.strip():
        find_runs = _find_runs_by_title if exact else find_runs_by_name
        keys = find_runs(name, current_titles) or find_runs(name, titles)
        if not keys and (partial_matches := find_runs_by_name(name, titles)):
            candidates = format_list(dict.fromkeys(repr(titles[key]) for key in partial_matches))
            raise InputError(f"No run has the exact name {name!r}. Did you mean {candidates}?")
        keys = keys if exact else _prefer_non_variants(keys)
        matches = [run for run in runs if run.key in keys]
        if not exact:
            matches = _select_by_source(name, matches, runs, current_titles)
    if not matches:
        validate_choice(name, sorted(set(titles.values()) - {name}), "run")
    if len(matches) > 1:
        candidates = format_list(
            (f"{run.id} ({_describe_run(run.key, titles[run.key])})" for run in matches),
            MAX_LISTED_RUNS,
        )
        raise InputError(
            f"{name} could be {candidates}. Give one of the ids that `vsbench runs list` shows, or "
            "narrow it down with --target and --protocol."
        )
    return matches[0]


def _select_by_source(
    name: str, matches: list[StoredRun], runs: Sequence[StoredRun], titles: Mapping[RunKey, str]
) -> list[StoredRun]:
    """Return the matches of `name` in the first source that has any: store, bundles, score files.

    `matches` are its matches among all `runs`. They are returned if only score files have any.
    """
    for is_in_source in (
        lambda run: run.context.is_in_store,
        lambda run: not run.context.is_scores_only,
    ):
        source_runs = [run for run in runs if run.key in titles and is_in_source(run.key)]
        keys = _prefer_non_variants(
            find_runs_by_name(name, {run.key: titles[run.key] for run in source_runs})
        )
        if selected := [run for run in source_runs if run.key in keys]:
            if len(selected) == 1 and selected != matches:
                description = _describe_run(keys[0], titles[keys[0]])
                log.info(
                    "%s selects %s (%s). `vsbench runs list` shows the ids of its other runs.",
                    name,
                    selected[0].id,
                    description,
                )
            return selected
    return matches


def _describe_run(run: RunKey, title: str) -> str:
    features = run.context.feature_set if run.context.feature_set not in title else ""
    return ", ".join(filter(None, [title, run.dataset, run.protocol, features]))


def find_runs_on_each_task(name: str, runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Return the runs that `name` matches on any dataset and protocol."""
    titles = build_titles_by_task(runs)
    titles_by_task: dict[tuple[str, str], dict[RunKey, str]] = defaultdict(dict)
    for run in runs:
        if not run.is_replaced or run.id == name:
            titles_by_task[run.key.dataset, run.key.protocol][run.key] = titles[run.key]
    keys = [key for group in titles_by_task.values() for key in find_runs_by_name(name, group)]
    keys = _prefer_non_variants(_prefer_named_settings(keys, split_run_name(name)[1]))
    return [run for run in runs if run.key in keys]


def _find_runs_by_title(name: str, titles: Mapping[RunKey, str]) -> list[RunKey]:
    return [run for run, title in titles.items() if split_run_name(title) == split_run_name(name)]


def is_version_named(run: RunKey, names: Sequence[str]) -> bool:
    """Return whether one of `names` is the id of `run`, or has `version=` and its first digits."""
    return bool(run.version) and any(
        name.strip() == run.version or f"version={run.version[:6]}" in name for name in names
    )


def is_name_candidate(run: RunKey, names: Sequence[str]) -> bool:
    """Return whether `run` may match one of `names`: a cheap prefilter, with false positives."""
    return any(name.startswith(run.method) or name == run.version for name in names)


def split_run_name(name: str) -> tuple[str, frozenset[str]]:
    """Split `name`, such as `ridge [penalty=1]`, into the method and the qualifiers in brackets."""
    match = re.fullmatch(r"(.+?) ?\[(.*)\]", name.strip())
    if not match:
        return name.strip(), frozenset()
    without_commas = re.sub(r", *(?=[\w.]+=)", " ", match[2])
    return match[1], frozenset(without_commas.split())


def parse_setting_keys(name: str) -> set[str]:
    """Return the keys of the qualifiers in `name`."""
    return {qualifier.partition("=")[0] for qualifier in split_run_name(name)[1]}


def _get_method_names(run: RunKey) -> set[str]:
    """Return the method's display name and its reference, such as `conv.py:Model`."""
    return {run.method, run.lineage.home} - {""}


def _get_qualifiers(run: RunKey, title: str) -> set[str]:
    """Return every qualifier that is true of `run`, whether or not `title` shows it."""
    fields = (f"{name}={get_value(run)}" for name, get_value in DISAMBIGUATING_FIELDS.items())
    return {
        *split_run_name(title)[1],
        *" ".join([str(run.settings), f"from={run.lineage.home}", *fields]).split(),
        *f"features={run.feature_name}".split(),
        f"code={run.lineage.code[:6]}",
    }
