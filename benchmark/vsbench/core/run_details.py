"""What is known about a run besides its key and scores: its verification status and provenance."""

import re
import textwrap
from dataclasses import dataclass, field
from enum import StrEnum

MAX_FEATURE_SET_LENGTH = 30


class Verification(StrEnum):
    """What shows that a run's scores follow from predictions. Nothing shows how those were made."""

    VERIFIED = "verified"
    """A bundle whose scores were recomputed from its predictions and the labels."""
    CONSISTENT = "not recomputed"
    """A bundle whose labels are unavailable. Its checksums, folds and completeness were checked."""
    STORED = "in the store"
    """A run without a bundle, scored from the predictions and labels in a store."""
    SCORES_ONLY = "scores only"
    """At least one seed is only in a score file, so it has no predictions to check."""


@dataclass(frozen=True)
class RunDetails:
    """An empty field is unknown. Fields are stored keys, and any text may come from a submitter."""

    config: dict[str, object] = field(default_factory=dict)
    """The full config, with defaults."""
    code_hash: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    """Of Python, vsbench and its libraries. Several values are joined if the trials differ."""
    hardware: str = ""
    training_seconds: float | None = None
    """The wall time of training, summed over all folds and seeds, without pretraining."""
    features_description: str = ""
    disclosures: tuple[str, ...] = ()
    """Sentences on what a reader must know to judge the scores, such as tuning on test videos."""
    command: str = ""
    """The shell command that repeats the run, with file names but no directories."""
    date: str = ""
    """When its last trial finished or was saved, in UTC, as YYYY-MM-DD."""

    @property
    def feature_set(self) -> str:
        """The first phrase of `features_description`: `I3D` of `I3D, RGB only`."""
        phrase = re.split(r"[,:;.]\s|\s\(|[.]$", self.features_description)[0].strip()
        if len(phrase) <= MAX_FEATURE_SET_LENGTH:
            return phrase
        return textwrap.wrap(phrase, MAX_FEATURE_SET_LENGTH - 1)[0] + "…"
