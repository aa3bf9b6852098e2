"""The long table behind all reports: a value for each run, seed, fold, video and metric.

Inside vsbench it is a list of `RunScores`, one for each run. Users get it as a DataFrame.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.run_details import RunDetails, Verification
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.settings import Settings
from vsbench.core.signature import Signature

if TYPE_CHECKING:  # importing pandas takes a quarter of a second, and most commands do not need it
    import pandas as pd

RUN_COLUMNS = ("method", "config", "origin", "dataset", "protocol", "features", "signature")
TEST_COLUMNS = ("seed", "fold", "video", "flag", "metric", "value")
OPTIONAL_RUN_COLUMNS = ("inputs", "pretrain", "part", "version")
COLUMNS = (*RUN_COLUMNS, *TEST_COLUMNS, *OPTIONAL_RUN_COLUMNS)
CONSTANT_FLAG = "constant"
SCORE_TOLERANCE = 1e-9


class VideoTest(NamedTuple):
    """One video, as predicted by the model of one fold and seed."""

    seed: int
    fold: int
    video: str


@dataclass(frozen=True, eq=False)
class RunScores:
    """A scored run: its value for each test video and metric."""

    run: RunKey
    tests: Sequence[VideoTest]
    values: Mapping[str, Array]
    """By metric, a value for each test. NaN where a reference row has none for that video."""
    constant: Array
    """For each test, whether the prediction was constant."""
    verification: Verification | None = None
    """Set by `ResultCollection.describe_runs`, as is `details`, except for reference rows."""
    details: RunDetails = field(default_factory=RunDetails)

    @cached_property
    def folds(self) -> dict[int, list[str]]:
        """Each fold's videos."""
        videos: dict[int, dict[str, None]] = {}
        for test in self.tests:
            videos.setdefault(test.fold, {})[test.video] = None
        return {fold: list(videos[fold]) for fold in sorted(videos)}

    @property
    def seeds(self) -> set[int]:
        return {test.seed for test in self.tests}

    @property
    def videos(self) -> set[str]:
        return {test.video for test in self.tests}

    @property
    def constant_videos(self) -> set[str]:
        """The videos whose prediction is constant for some seed and fold."""
        return {self.tests[index].video for index in self.constant.nonzero()[0].tolist()}

    @property
    def row_count(self) -> int:
        return sum(int(np.isfinite(values).sum()) for values in self.values.values())

    def select_metrics(self, metrics: Iterable[str]) -> "RunScores":
        return replace(
            self, values={name: self.values[name] for name in metrics if name in self.values}
        )

    def select_tests(self, indices: Sequence[int]) -> "RunScores":
        values = {name: column[list(indices)] for name, column in self.values.items()}
        tests = [self.tests[index] for index in indices]
        return replace(self, tests=tests, values=values, constant=self.constant[list(indices)])

    def replace_key(self, run: RunKey) -> "RunScores":
        return replace(self, run=run)

    def drop_unstored(self) -> "RunScores":
        """Return these scores without the metrics, tests and flag that a score file omits."""
        is_finite = {name: np.isfinite(column) for name, column in self.values.items()}
        test_indices = np.flatnonzero(np.any(list(is_finite.values()), axis=0)).tolist()
        metrics = [name for name in is_finite if is_finite[name].any()]
        stored = self.select_metrics(metrics).select_tests(test_indices)
        return stored.replace_key(replace(self.run, outdated=None))

    def is_equal_to(self, other: "RunScores") -> bool:
        return (
            (self.run, self.tests, self.values.keys())
            == (other.run, other.tests, other.values.keys())
            and np.array_equal(self.constant, other.constant)
            and all(
                np.array_equal(self.values[name], other.values[name], True) for name in self.values
            )
        )

    def has_conflict_with(self, other: "RunScores") -> bool:
        """Return whether the two come from different predictions for some seed and video."""
        indices = {test: index for index, test in enumerate(other.tests)}
        shared = [index for index, test in enumerate(self.tests) if test in indices]
        other_shared = [indices[self.tests[index]] for index in shared]
        return any(
            (
                abs(self.values[name][shared] - other.values[name][other_shared]) > SCORE_TOLERANCE
            ).any()
            for name in self.values.keys() & other.values.keys() & {"f1", "kendall"}
        )

    def merge_missing(self, other: "RunScores") -> "RunScores":
        """Return these scores plus the tests and metrics that only `other`, another copy, has."""
        existing_tests = set(self.tests)
        if existing_tests.issuperset(other.tests) and set(self.values) >= set(other.values):
            return self
        tests = [*self.tests, *(test for test in other.tests if test not in existing_tests)]
        tests.sort(key=lambda test: (test.seed, test.fold))
        test_indices = {test: index for index, test in enumerate(tests)}
        values = {name: np.full(len(tests), np.nan) for name in [*self.values, *other.values]}
        constant = np.zeros(len(tests), bool)
        for scores in (other, self):
            indices = np.array([test_indices[test] for test in scores.tests])
            constant[indices] = scores.constant
            for name, column in scores.values.items():
                values[name][indices[np.isfinite(column)]] = column[np.isfinite(column)]
        return replace(self, tests=tests, values=values, constant=constant)


Scores = list[RunScores]


def format_run_columns(run: RunKey) -> dict[str, str]:
    fields = vars(run) | {"config": run.settings}
    return {name: str(fields[name]) for name in (*RUN_COLUMNS, *OPTIONAL_RUN_COLUMNS)}


def to_frame(scores: Scores) -> "pd.DataFrame":
    import pandas as pd

    if not scores:
        return pd.DataFrame(columns=list(COLUMNS))
    blocks = [_build_test_columns(run_scores) for run_scores in scores]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in TEST_COLUMNS}
    row_counts = [len(block["value"]) for block in blocks]
    run_columns = [format_run_columns(run_scores.run) for run_scores in scores]
    for name in run_columns[0]:
        columns[name] = np.array([texts[name] for texts in run_columns], object).repeat(row_counts)
    text_dtype = pd.StringDtype(na_value=np.nan)  # what pandas would infer, column by column
    arrays = {
        name: pd.array(column, text_dtype, copy=False) if column.dtype == object else column
        for name, column in columns.items()
    }
    index = pd.RangeIndex(sum(row_counts))
    return pd.DataFrame({name: arrays[name] for name in COLUMNS}, index, copy=False)


def _build_test_columns(scores: RunScores) -> dict[str, Array]:
    """Return the `TEST_COLUMNS` of one run's rows, ordered by test."""
    table = np.array(list(scores.values.values())).reshape(-1, len(scores.tests)).T
    test, metric = np.nonzero(np.isfinite(table))
    seeds, folds, videos = zip(*scores.tests, strict=True)
    return {
        "seed": np.array(seeds)[test],
        "fold": np.array(folds)[test],
        "video": np.array(videos, object)[test],
        "flag": np.where(scores.constant, CONSTANT_FLAG, "").astype(object)[test],
        "metric": np.array(list(scores.values), object)[metric],
        "value": table[test, metric],
    }


def from_frame(frame: "pd.DataFrame") -> Scores:
    """Invert `to_frame`. The `frame` may have been filtered, joined, or saved and read."""
    runs = list(iter_frame_runs(frame))
    for scores, row_indices in runs:
        _reject_conflicting_rows(frame.iloc[row_indices], scores.run)
    return [scores for scores, _ in runs]


def _reject_conflicting_rows(rows: "pd.DataFrame", run: RunKey) -> None:
    """Raise if `rows`, which all belong to `run`, have two values for one test and metric."""
    values = rows.groupby(["seed", "fold", "video", "metric"], observed=True)["value"]
    ranges = values.max() - values.min()
    if ranges.max() > SCORE_TOLERANCE:
        raise InputError(
            f"The table has different scores of {run.title} for the same seed, fold, video and "
            "metric, so it holds several runs with that name. Name each before joining them, as "
            'in pd.concat([a.assign(method="a"), b.assign(method="b")]).'
        )


def iter_frame_runs(frame: "pd.DataFrame") -> Iterator[tuple[RunScores, Array]]:
    """Yield each run's scores, with the indices of its rows in `frame`."""
    import pandas as pd

    if missing := [name for name in (*RUN_COLUMNS, *TEST_COLUMNS) if name not in frame]:
        raise InputError(
            f"This is not a table of per-video scores: it has no {format_list(missing)}."
        )
    names = [name for name in (*RUN_COLUMNS, *OPTIONAL_RUN_COLUMNS) if name in frame]
    run_codes, test_codes = (
        frame.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        for keys in (names, ["seed", "fold", "video"])
    )
    metric_codes, metrics = pd.factorize(frame["metric"])
    first_rows = frame.iloc[np.unique(test_codes, return_index=True)[1]]
    all_tests = list(
        map(
            VideoTest,
            map(int, first_rows["seed"]),
            map(int, first_rows["fold"]),
            map(str, first_rows["video"]),
        )
    )
    values, constant = frame["value"].to_numpy(float), (frame["flag"] == CONSTANT_FLAG).to_numpy()

    order = np.argsort(run_codes, kind="stable")
    starts = np.flatnonzero(np.diff(run_codes[order], prepend=-1))
    run_records = frame.iloc[order[starts]][names].astype(object).fillna("").to_dict("records")
    for record, row_indices in zip(run_records, np.split(order, starts[1:]), strict=False):
        test_indices, run_tests = pd.factorize(test_codes[row_indices])
        metric_indices, run_metrics = pd.factorize(metric_codes[row_indices])
        table = np.full((len(run_metrics), len(run_tests)), np.nan)
        table[metric_indices, test_indices] = values[row_indices]
        flags = np.zeros(len(run_tests), bool)
        flags[test_indices] = constant[row_indices]
        by_metric = dict(zip(map(str, metrics[run_metrics]), table, strict=True))
        run = parse_run_columns({str(name): str(text) for name, text in record.items()})
        yield (
            RunScores(run, [all_tests[index] for index in run_tests], by_metric, flags),
            row_indices,
        )


def parse_run_columns(columns: Mapping[str, str]) -> RunKey:
    """Invert `format_run_columns`."""
    try:
        origin, signature = Origin(columns["origin"]), Signature.parse(columns["signature"])
    except ValueError:
        raise InputError(
            f"{columns['origin']!r} and {columns['signature']!r} are not an origin and a "
            "signature that vsbench wrote."
        ) from None
    return RunKey(
        columns["method"],
        origin,
        columns["dataset"],
        columns["protocol"],
        signature,
        settings=Settings.from_label(columns["config"]),
        features=columns["features"],
        inputs=columns.get("inputs", ""),
        pretrain=columns.get("pretrain", ""),
        part=columns.get("part", ""),
        version=columns.get("version", ""),
    )
