"""The entries that the page shows when a row is expanded."""

from collections.abc import Sequence
from typing import NamedTuple

from vsbench.core.formatting import format_count
from vsbench.core.run_details import Verification
from vsbench.core.run_key import Origin
from vsbench.core.scores import RunScores
from vsbench.core.settings import format_settings
from vsbench.reports.costs import describe_costs
from vsbench.statistics.standard_error import count_trained_models
from vsbench.store.profiles import Profile

VERIFICATION_MEANINGS = {
    Verification.VERIFIED: "Its scores were recomputed from its predictions. That does not show "
    "how the predictions were made.",
    Verification.CONSISTENT: "Its checksums, folds and completeness were checked. This page was "
    "built without the labels, which vsbench verify needs to recompute its scores.",
    Verification.STORED: "Scored from stored predictions, and not submitted as a bundle.",
    Verification.SCORES_ONLY: "It has no predictions, so its scores cannot be checked.",
}
NOT_RECORDED = "Not recorded"


class DetailEntry(NamedTuple):
    term: str
    lines: Sequence[str]
    is_code: bool = False


def list_detail_entries(
    scores: RunScores, title: str, profiles: Sequence[Profile]
) -> list[DetailEntry]:
    """Return the entries of the method `scores`, whose name in commands is `title`."""
    run, details, status = scores.run, scores.details, scores.verification
    no_command = NOT_RECORDED if run.origin == Origin.MEASURED else "None: trained outside vsbench"
    no_disclosures = NOT_RECORDED if status == Verification.SCORES_ONLY else "None declared"
    versions = ", ".join(f"{name} {version}" for name, version in details.versions.items())
    entries = [
        DetailEntry("Disclosures", details.disclosures or [no_disclosures]),
        DetailEntry(
            "Status", [f"{status.capitalize()}. {VERIFICATION_MEANINGS[status]}" if status else ""]
        ),
        DetailEntry("Features", [details.features_description, run.features]),
        DetailEntry("Cost", describe_costs(run, profiles) or ["Not profiled"]),
        DetailEntry("Training", [_describe_training(scores)]),
        _build_code_entry("Config", _format_config(scores), _describe_empty_config(scores)),
        _build_code_entry("Command", details.command, no_command),
        DetailEntry("Name in commands", [title], is_code=True),
        DetailEntry("Code", [details.code_hash and f"Hash {details.code_hash[:12]}", versions]),
    ]
    return [
        entry._replace(lines=list(filter(None, entry.lines)))
        for entry in entries
        if any(entry.lines)
    ]


def _build_code_entry(term: str, code: str, placeholder: str) -> DetailEntry:
    return DetailEntry(term, [code or placeholder], is_code=bool(code))


def _format_config(scores: RunScores) -> str:
    return format_settings(scores.details.config or scores.run.settings)


def _describe_empty_config(scores: RunScores) -> str:
    return "The method's defaults" if scores.run.origin == Origin.MEASURED else NOT_RECORDED


def _describe_training(scores: RunScores) -> str:
    details = scores.details
    parts = [format_count(len(scores.seeds), "seed"), format_count(len(scores.folds), "fold")]
    if details.training_seconds is not None:
        models = format_count(count_trained_models(scores), "model")
        parts.append(f"{_format_duration(details.training_seconds)} for {models}")
    return " · ".join(filter(None, [*parts, details.hardware, details.date]))


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
