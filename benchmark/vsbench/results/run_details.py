"""Building a run's `RunDetails` from the records of its trials, without local paths."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from vsbench.core.formatting import format_list
from vsbench.core.run_details import RunDetails
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores
from vsbench.core.signature import compute_digest
from vsbench.options.groups import TEST_PEAK
from vsbench.results.run_commands import format_run_command
from vsbench.store.run_index import RunIndex
from vsbench.store.trial_spec import Search
from vsbench.store.trials import Trial

TEST_PEAK_DISCLOSURE = "The epoch was selected on the test videos, which inflates the scores."
MAX_LISTED_CANDIDATES = 30
HARDWARE_KEYS = ("device", "system")
LOCAL_DIRECTORY = re.compile(
    r"""(?:^|(?<=[\s="'\[,]))(?:
        /(?:home|Users)/[\w.-]+/?(?![^\s"',\]])  # a home directory, which ends in a user name
        | (?:/|~\w*/|\.\.[/\\]|[A-Za-z]:[/\\]) (?:[^"'=,\[\]]*[/\\])? (?=\S)
    )""",
    re.VERBOSE,
)


def build_run_details(
    scores: RunScores, trials: Sequence[Trial], run_index: RunIndex
) -> RunDetails:
    """Return the details of the run with `scores`. Without `trials`, only its key is known."""
    details = RunDetails(
        code_hash=scores.run.lineage.code,
        command=format_run_command(scores, run_index.data.values(), redact_directories),
        date=max((_format_date(trial.result.finished) for trial in trials), default=""),
    )
    if not trials or scores.run.origin != Origin.MEASURED:
        return details
    environments = [trial.result.environment for trial in trials]
    names = dict.fromkeys(name for environment in environments for name in environment)
    spec = trials[0].spec
    return replace(
        details,
        config={key: _redact_value(value) for key, value in spec.config.items()},
        code_hash=spec.code,
        versions={
            name: _join_distinct(environment.get(name, "") for environment in environments)
            for name in names
            if name not in HARDWARE_KEYS
        },
        hardware=_join_distinct(
            f"{environment['device']}, {spec.precision}" if "device" in environment else "CPU"
            for environment in environments
        ),
        training_seconds=_sum_training_seconds(trials),
        disclosures=(redact_directories(describe_search(spec.search)),) if spec.search else (),
    )


def describe_search(search: Search) -> str:
    """Return two sentences with the candidates of `search` and each fold's selection."""
    candidates = format_list(search.candidates.values(), MAX_LISTED_CANDIDATES, "; ")
    best = format_list(map(search.candidates.get, search.best), MAX_LISTED_CANDIDATES, "; ")
    return (
        f"Each fold's config was selected on its validation videos from: {candidates}. "
        f"Selected, by fold: {best}."
    )


def add_implied_disclosures(details: RunDetails, run: RunKey) -> RunDetails:
    """Return `details` with the disclosures that follow from the signature of `run`."""
    implied = [TEST_PEAK_DISCLOSURE] if run.signature.rule == TEST_PEAK else []
    return replace(details, disclosures=tuple(dict.fromkeys([*implied, *details.disclosures])))


def redact_directories(text: str) -> str:
    """Replace the directory of each absolute, `~` or `../` path in `text` by `DIR-` and a digest.

    The digest keeps two configs distinct if only their directories differ.
    """
    return LOCAL_DIRECTORY.sub(lambda match: f"DIR-{compute_digest(match[0], 4)}/", text)


def _redact_value(value: object) -> object:
    if isinstance(value, dict):
        return {redact_directories(key): _redact_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redact_value, value))
    return redact_directories(value) if isinstance(value, str) else value


def _format_date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat() if timestamp else ""


def _join_distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def _sum_training_seconds(trials: Sequence[Trial]) -> float | None:
    """Return None unless every trial has a time. A history also covers epochs before a resume."""
    durations = [
        sum(epoch.get("seconds", 0) for epoch in trial.load_history()) or trial.result.seconds
        for trial in trials
    ]
    return None if None in durations else round(sum(filter(None, durations)), 3)
