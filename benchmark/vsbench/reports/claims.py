"""Where a claimed F1 falls among the reference rows."""

from vsbench.core.errors import InputError
from vsbench.core.scores import Scores
from vsbench.datasets import catalog
from vsbench.results.run_names import format_dataset_title
from vsbench.statistics.means import compute_means


def validate_claim(claim: float | None) -> None:
    if claim is not None and not 1 < claim <= 100:
        raise InputError(f"--claim {claim:g} is not an F1 in percent, such as 61.9.")


def describe_claim(claim: float, references: Scores) -> list[str]:
    """Return a sentence on `claim` for each dataset and each rule that aggregates annotators."""
    sentences = []
    for dataset, run in {scores.run.dataset: scores.run for scores in references}.items():
        for rule in ("mean", "max"):
            f1_by_row = {
                scores.run.method: compute_means(scores)[f"f1_{rule}"].value
                for scores in references
                if scores.run.dataset == dataset and f"f1_{rule}" in compute_means(scores)
            }
            if "ceiling" in f1_by_row:
                suffix = " (its own)" if rule == catalog.get_entry(dataset).rules.f1 else ""
                prefix = f"{format_dataset_title(dataset, run.signature)}, {rule} rule{suffix}"
                sentences.append(
                    f"{prefix}: a claim of {claim:g} is {_describe_position(claim, f1_by_row)}."
                )
    return sentences


def _describe_position(claim: float, f1_by_row: dict[str, float]) -> str:
    if claim > f1_by_row["ceiling"]:
        return (
            f"above the ceiling ({f1_by_row['ceiling']:.2f}): no choice of these shots reaches it "
            "at this budget"
        )
    rows = sorted(f1_by_row.items(), key=lambda row: row[1])
    lower_rows = [f"above {name} ({f1:.2f})" for name, f1 in rows if f1 < claim]
    higher_rows = [f"at or below {name} ({f1:.2f})" for name, f1 in rows if f1 >= claim]
    return " and ".join([*lower_rows[-1:], *higher_rows[:1]])
