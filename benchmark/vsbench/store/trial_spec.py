"""A trial's spec and id, and the result that is stored with its predictions."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from vsbench.core.run_key import Lineage, Origin, RunKey
from vsbench.core.settings import Settings
from vsbench.core.signature import Signature, compute_digest
from vsbench.protocols.selection_rules import SelectionRule

FORMAT = 2
SEARCH_FORMAT = 3
"""The format of a tuned run's trials: format 2 and the field `search`."""
PER_TRIAL_FIELDS = ("fold", "seed", "test", "train", "validation")


@dataclass(frozen=True)
class DatasetDigests:
    """The digests of what a trial can read in one dataset."""

    labels: str
    features: str
    details: str = ""
    """The annotators' scores and the titles."""
    videos: str = ""
    inputs: dict[str, str] = field(default_factory=dict)

    def compute_part_digests(self) -> dict[str, str]:
        """Return short digests by part: "" for the dataset's files, "videos", and each input."""
        main_part = {"": compute_digest([self.labels, self.features, self.details])}
        other_parts = {"videos": self.videos} | self.inputs
        return main_part | {name: digest[:8] for name, digest in other_parts.items() if digest}


@dataclass(frozen=True)
class Search:
    """The hyperparameter search behind a tuned run. Fields are stored keys."""

    keys: list[str]
    """The config keys that it varied, sorted."""
    candidates: dict[str, str]
    """The label of each config that it tried, by the id of that config's version."""
    best: list[str]
    """For each fold, the id of the candidate with the highest validation score."""
    size: int
    """The greatest number of candidates in one fold."""


@dataclass(frozen=True)
class TrialSpec:
    """All that determines a trial's outcome; no paths, times or hosts. Fields are stored keys."""

    name_fields: ClassVar[tuple[str, ...]] = ("method",)
    """The fields that enter neither the id nor the version."""
    digests_all_videos: ClassVar[bool] = False
    """Whether `content` also covers the videos that no fold uses."""

    method: str
    """The method's name when the trial ran."""
    code: str
    """The code hash, then `+REVISION` for any revision but the first (see `revisions.py`)."""
    config: dict[str, object]
    protocol: str
    dataset: str
    signature: Signature
    """Without the budget and the convention, which are chosen when scoring."""
    folds: int
    fold: int = 0
    seed: int = 0
    test: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    task: str = ""
    """A digest of all the folds."""
    content: dict[str, DatasetDigests] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    pretrain: str = ""
    starts_from: str = ""
    """The id of the pretraining trial."""
    selection: SelectionRule | None = None
    precision: str = "fp32"
    engine: str = "tuned"
    origin: Origin = Origin.MEASURED
    search: Search | None = None
    format: int = FORMAT

    @cached_property
    def id(self) -> str:
        return compute_trial_id(self.to_json())

    @cached_property
    def version(self) -> str:
        """The id of the run's version: equal for the trials that belong in one mean."""
        return compute_digest(
            _drop_keys(self.to_json(), (*self.name_fields, *PER_TRIAL_FIELDS)), 10
        )

    @property
    def code_hash(self) -> str:
        return self.code.partition("+")[0]

    @property
    def content_digests(self) -> tuple[str, ...]:
        """The digest of each part of each dataset, as the run index records them."""
        parts = (digests.compute_part_digests() for digests in self.content.values())
        return tuple(digest for part_digests in parts for digest in part_digests.values())

    def to_json(self) -> dict[str, object]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if search := fields.pop("search"):
            fields["search"] = vars(search)
        return fields | {
            "signature": str(self.signature),
            "content": {name: vars(digests) for name, digests in self.content.items()},
            "selection": self.selection and vars(self.selection),
        }

    @classmethod
    def from_json(cls, fields: dict) -> "TrialSpec":
        tuples: dict = {
            name: tuple(fields[name]) for name in ("test", "train", "validation", "inputs")
        }
        converted: dict = {
            "signature": Signature.parse(fields["signature"]),
            "content": {
                name: DatasetDigests(**digests) for name, digests in fields["content"].items()
            },
            "selection": SelectionRule(**fields["selection"]) if fields["selection"] else None,
            "origin": Origin(fields["origin"]),
            "search": Search(**fields["search"]) if "search" in fields else None,
        }
        return cls(**fields | tuples | converted)


def compute_trial_id(fields: Mapping[str, object]) -> str:
    """Return the id, and directory name, of the trial whose spec has the JSON form `fields`."""
    return compute_digest(_drop_keys(fields, TrialSpec.name_fields), length=20)


def _drop_keys(fields: Mapping[str, object], keys: Collection[str]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if name not in keys}


@dataclass(frozen=True)
class RunDescription:
    """What tables show of a run besides its spec. No field affects a result."""

    settings: Settings = field(default_factory=Settings)
    """The config values that differ from the method's defaults."""
    features: str = ""
    home: str = ""
    part: str = ""


@dataclass(frozen=True)
class TrialResult:
    description: RunDescription = RunDescription()
    finished: float = 0.0
    chosen_epoch: int | None = None
    validation_score: float | None = None
    environment: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the predictions file and the labels file, by file name."""
    seconds: float | None = None
    """The wall time of training, without any part before a resume."""

    def to_json(self) -> dict[str, object]:
        fields = vars(self.description) | vars(self)
        del fields["description"]
        return {"label": str(fields.pop("settings"))} | fields

    @classmethod
    def from_json(cls, fields: dict) -> "TrialResult":
        settings = Settings.from_label(fields.pop("label", ""))
        texts = {name: fields.pop(name, "") for name in ("features", "home", "part")}
        return cls(RunDescription(settings, **texts), **fields)


def build_run_key(spec: TrialSpec, description: RunDescription, train_videos: float) -> RunKey:
    """Return the key of the run that the trial with `spec` belongs to."""
    is_measured = spec.origin == Origin.MEASURED
    lineage = Lineage(
        home=description.home,
        code=spec.code[:8] if is_measured else "",
        config=compute_digest(spec.config) if is_measured else "",
        content=spec.content_digests,
        train_videos=train_videos,
        search="+".join(spec.search.keys) if spec.search else "",
        search_size=spec.search.size if spec.search else 0,
    )
    return RunKey(
        spec.method,
        spec.origin,
        spec.dataset,
        spec.protocol,
        spec.signature,
        settings=description.settings,
        features=description.features,
        inputs="+".join(spec.inputs),
        pretrain=spec.pretrain,
        version=spec.version,
        part=description.part,
        lineage=lineage,
    )
