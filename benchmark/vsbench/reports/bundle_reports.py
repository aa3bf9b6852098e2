"""The tables of `vsbench submit` and `vsbench verify`, and a bundle's details as text."""

from collections.abc import Sequence

from vsbench.core.formatting import format_count
from vsbench.core.run_details import Verification
from vsbench.core.run_key import RunKey
from vsbench.core.settings import format_settings
from vsbench.reports.table_model import Report, ReportRecord, build_record_table
from vsbench.results.run_details import add_implied_disclosures
from vsbench.results.submission import Submission
from vsbench.results.verification import VerificationResult
from vsbench.store.bundles import Bundle

VERIFICATION_LIMIT = (
    "Verification shows that the scores follow from the predictions. It cannot show how the "
    "predictions were made."
)


def build_submission_report(submissions: Sequence[Submission]) -> Report:
    records = [
        _build_run_columns(submission.bundle.key)
        | {
            "seeds": len(submission.bundle.scores.seeds),
            "bytes": sum(map(len, submission.files.values())),
            "path": str(submission.bundle.path),
        }
        for submission in submissions
    ]
    report = _build_report(format_count(len(records), "bundle"), records)
    report.files += [submission.bundle.path for submission in submissions]
    report.files += dict.fromkeys(submission.reference_file.path for submission in submissions)
    return report


def build_verification_report(results: Sequence[VerificationResult]) -> Report:
    records = [
        _build_run_columns(result.run)
        | {
            "status": _format_status(result),
            "path": str(result.path),
            "cause": result.failure or result.missing_labels,
        }
        for result in results
    ]
    verified_count = sum(record["status"] == Verification.VERIFIED for record in records)
    report = _build_report(f"Verified {verified_count} of {len(records)}", records)
    report.notes.append(VERIFICATION_LIMIT)
    return report


def describe_bundle(bundle: Bundle) -> list[str]:
    """Return a line for each of the bundle's details that is known."""
    details = add_implied_disclosures(bundle.scores.details, bundle.key)
    seconds = details.training_seconds
    texts = {
        "Bundle": str(bundle.path),
        "Features": details.features_description,
        "Disclosures": " ".join(details.disclosures),
        "Config": format_settings(details.config),
        "Code hash": details.code_hash,
        "Versions": format_settings(details.versions),
        "Hardware": details.hardware,
        "Training time": "" if seconds is None else f"{seconds:,.1f} s",
        "Command": details.command,
    }
    return [f"{heading}: {text}" for heading, text in texts.items() if text]


def _format_status(result: VerificationResult) -> str:
    if result.failure:
        return "failed"
    return str(Verification.CONSISTENT if result.missing_labels else Verification.VERIFIED)


def _build_run_columns(run: RunKey | None) -> ReportRecord:
    values = (run.title, run.dataset, run.protocol) if run else ("", "", "")
    return dict(zip(("run", "dataset", "protocol"), values, strict=True))


def _build_report(title: str, records: list[ReportRecord]) -> Report:
    rows = [{name.capitalize(): value for name, value in record.items()} for record in records]
    return Report(title, records, [build_record_table(title, rows).drop_empty_columns()])
