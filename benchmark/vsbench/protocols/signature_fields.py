"""Computing the fields of a `Signature` from a task's test and training videos."""

from collections.abc import Mapping, Sequence

from vsbench.core.signature import (
    REAL,
    SYNTHETIC,
    UNSTATED,
    Signature,
    compute_digest,
    format_splits_field,
)
from vsbench.core.video import Example
from vsbench.datasets.standard_copy import compute_copy_field


def compute_test_signature(
    examples: Mapping[str, Example], test_keys: Sequence[Sequence[str]], synthetic: bool
) -> Signature:
    """Return a signature with the fields that depend on `test_keys`, one sequence per fold."""
    test_examples = [examples[key] for key in sorted(set().union(*test_keys))]
    return Signature(
        data=SYNTHETIC if synthetic else REAL,
        splits=format_splits_field(test_keys),
        labels=compute_labels_field(test_examples),
        annotators=compute_annotators_field(test_examples),
        copy=UNSTATED
        if synthetic
        else compute_copy_field(test_examples[0].video.dataset, test_examples),
    )


def compute_labels_field(examples: Sequence[Example]) -> str:
    return compute_digest(sorted(example.digest for example in examples))


def compute_annotators_field(examples: Sequence[Example]) -> str:
    """Return the `annotators` field for `examples`, which are sorted by key."""
    digests = [example.annotators_digest for example in examples]
    return compute_digest(digests) if any(digests) else UNSTATED


def compute_sources_field(
    non_test_ids: Sequence[Sequence[str]], label_digests: Mapping[str, str]
) -> str:
    """Return the `sources` field from each fold's `non_test_ids` and each dataset's label hash."""
    sorted_ids = [sorted(video_ids) for video_ids in non_test_ids]
    return f"{'+'.join(sorted(label_digests))}-{compute_digest([sorted_ids, label_digests])}"
