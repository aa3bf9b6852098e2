"""Reading and writing the measurements of `vsbench profile`, as CSV under `results/`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from vsbench.core.settings import Settings
from vsbench.core.signature import SYNTHETIC
from vsbench.io.atomic import write_text
from vsbench.io.generated_csv import format_csv, read_generated_csv
from vsbench.store.score_files import get_result_path
from vsbench.store.trials import open_store

PROFILE_FILE = "profile.csv"


@dataclass(frozen=True)
class ProfileConditions:
    """What was measured, and how. A measurement replaces one with equal conditions."""

    method: str
    config: Settings
    data: str
    width: int
    frames: int
    device: str
    precision: str


@dataclass(frozen=True)
class Profile:
    conditions: ProfileConditions
    torch: str
    fvcore_missed: str
    """The costly operators that fvcore does not count."""
    values: dict[str, float]

    def to_records(self) -> list[dict[str, object]]:
        columns = vars(self.conditions) | {
            "config": str(self.conditions.config),
            "torch": self.torch,
            "fvcore_missed": self.fvcore_missed,
        }
        return [columns | {"metric": name, "value": value} for name, value in self.values.items()]


CONDITION_COLUMNS = [field.name for field in fields(ProfileConditions)]
COLUMNS = [*CONDITION_COLUMNS, "torch", "fvcore_missed", "metric", "value"]


def save_profiles(profiles: Sequence[Profile], results_directory: Path) -> Path:
    path = get_result_path(
        results_directory,
        PROFILE_FILE,
        any(profile.conditions.data == SYNTHETIC for profile in profiles),
    )
    with open_store(results_directory).create_lock(path.name):
        latest = {profile.conditions: profile for profile in (*_read_profile_file(path), *profiles)}
        rows = [record.values() for profile in latest.values() for record in profile.to_records()]
        return write_text(path, format_csv([COLUMNS, *rows]))


def read_profiles(directories: Iterable[Path]) -> list[Profile]:
    files = (
        get_result_path(directory, PROFILE_FILE, is_synthetic)
        for directory in directories
        for is_synthetic in (False, True)
    )
    return [profile for file in dict.fromkeys(files) for profile in _read_profile_file(file)]


def _read_profile_file(path: Path) -> list[Profile]:
    if not path.exists():
        return []
    table = read_generated_csv(
        path, COLUMNS, {"width": "int64", "frames": "int64", "value": "float64"}
    )
    profiles: dict[ProfileConditions, Profile] = {}
    for row in table.to_dict("records"):
        row["config"] = Settings.from_label(row["config"])
        conditions = ProfileConditions(**{name: row[name] for name in CONDITION_COLUMNS})
        profile = Profile(conditions, row["torch"], row["fvcore_missed"], {})
        profiles.setdefault(conditions, profile).values[row["metric"]] = row["value"]
    return list(profiles.values())
