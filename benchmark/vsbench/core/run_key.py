"""The key that identifies a run, whatever its origin."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum

from vsbench.core.settings import Settings
from vsbench.core.signature import Signature

STEP_RATE_SUFFIX = re.compile(r"(?:^| at )([\d.]+ s) steps$")


class Origin(StrEnum):
    MEASURED = "measured"
    """Trained by vsbench."""
    OWN_LOOP = "own-loop"
    """Trained by the user, on folds that vsbench knows and under a rule that the user stated."""
    SUPPLIED = "supplied"
    """Predictions from a model whose training is unknown."""
    REFERENCE = "reference"


class OutdatedReason(StrEnum):
    """Why a run is not current."""

    OLDER_CODE = "older code"
    OLDER_DATA = "older data"
    OLDER_VERSION = "older version"
    """Shown because its successor has no scores at the requested budget or convention."""
    REPLACED = "replaced"
    """Shown only because a command named it by its id."""


@dataclass(frozen=True)
class Lineage:
    """The code and data that made a run. Empty fields are unknown."""

    home: str = ""
    """The method's class, independent of its version and display name, such as `conv.py:Model`."""
    code: str = ""
    """The first digits of the code hash."""
    config: str = ""
    """A digest of the whole config, with the content of any files that it names."""
    content: tuple[str, ...] = ()
    """A digest of each dataset and input that it read."""
    train_videos: float = 0
    """The mean number of videos that a fold trains or validates on."""
    study: str = ""
    """The study that it is a variant in, unless it was also run by itself."""
    search: str = ""
    """For a tuned run, the config keys that its search varied, such as `dropout+lr`."""
    search_size: int = 0
    """For a tuned run, the number of configs that a fold's best one was selected from."""

    @classmethod
    def from_json(cls, fields: dict) -> "Lineage":
        return replace(cls(**fields), content=tuple(fields.get("content", ())))


@dataclass(frozen=True)
class RunContext:
    """What a command's sources say about a run. It is derived on reading, and never stored."""

    feature_set: str = ""
    """The short name that a bundle gives the run's features, such as `I3D`."""
    is_in_store: bool = False
    """Whether a store has its trials, which makes it the user's own run."""
    is_scores_only: bool = False
    """Whether only score files have it."""


@dataclass(frozen=True)
class RunKey:
    method: str
    origin: Origin
    dataset: str
    protocol: str
    signature: Signature
    settings: Settings = field(default_factory=Settings)
    """The config values that differ from the method's defaults."""
    features: str = ""
    """The features' name, then any nonstandard step rate: `clips.h5 at 2 s steps`."""
    inputs: str = ""
    """The named inputs that it read besides the features, such as `audio+flow`."""
    pretrain: str = ""
    version: str = ""
    """The version id: equal for the trials that belong in one mean."""
    part: str = ""
    """For a partial run, the share of its task that it covers, such as `1 of 5 folds`."""
    outdated: OutdatedReason | None = None
    """None for a current run. It is derived when results are read, and never stored."""
    lineage: Lineage = Lineage()
    context: RunContext = field(default=RunContext(), compare=False)

    @property
    def title(self) -> str:
        return format_title(self.method, str(self.settings))

    @property
    def is_reference(self) -> bool:
        return self.origin == Origin.REFERENCE

    @property
    def feature_name(self) -> str:
        """`features` without the step rate."""
        return _split_features(self.features)[0]

    @property
    def feature_label(self) -> str:
        """The features as titles name them: their feature set, or else `feature_name`."""
        return self.context.feature_set or self.feature_name or self.features

    @property
    def feature_label_with_rate(self) -> str:
        """`features`, with the feature set as the name if there is one: `I3D at 2 s steps`."""
        name = self.context.feature_set or self.feature_name
        return self.replace_features(name, self.step_rate).features

    @property
    def step_rate(self) -> str:
        """The duration of a step, such as `2 s`, or "" for the standard steps."""
        return _split_features(self.features)[1]

    def replace_features(self, name: str, step_rate: str) -> "RunKey":
        parts = [name, step_rate and f"{step_rate} steps"]
        return replace(self, features=" at ".join(filter(None, parts)))


def _split_features(features: str) -> tuple[str, str]:
    """Return the name and the step rate in `features`."""
    match = STEP_RATE_SUFFIX.search(features)
    return (features[: match.start()], match[1]) if match else (features, "")


def format_title(method: str, *qualifiers: str) -> str:
    """Return `method [qualifiers]`, a run's name in tables and in `vsbench compare`."""
    text = " ".join(filter(None, qualifiers))
    return f"{method} [{text}]" if text else method
