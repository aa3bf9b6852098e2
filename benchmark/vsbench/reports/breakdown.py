"""The content of `vsbench analyze`: runs against a baseline by group, and against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from vsbench.core.scores import RunScores
from vsbench.results.rankings import Ranking
from vsbench.results.video_groups import VideoGroups
from vsbench.results.video_metadata import VideoMetadata
from vsbench.statistics.differences import Difference, compute_differences, split_scores


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The analysis of one ranking on one metric. All its runs have a score for each of `videos`."""

    ranking: Ranking
    metric: str
    runs: Sequence[RunScores]
    """The named runs, from the highest mean to the lowest. The baseline can be one of them."""
    baseline: RunScores
    is_default_baseline: bool
    names: Mapping[RunScores, str]
    """The display names of `runs` and `baseline`."""
    videos: Mapping[str, VideoMetadata]
    grouping: str
    groups: VideoGroups
    number: int | None = None
    """Its position from 1, if the ranking has a breakdown for each feature set of the baseline."""

    @property
    def analyzed_runs(self) -> list[RunScores]:
        return [scores for scores in self.runs if scores is not self.baseline]

    @property
    def slug(self) -> str:
        """What distinguishes it from the report's other breakdowns, in file names and labels."""
        suffix = f"-{self.number}" if self.number else ""
        return f"{self.ranking.dataset}-{self.ranking.protocol}-{self.metric}{suffix}"

    @cached_property
    def overall(self) -> dict[RunScores, Difference]:
        """Each run minus the baseline on all videos."""
        pairs = {scores: (scores, self.baseline) for scores in self.analyzed_runs}
        return compute_differences(pairs, self.metric)

    @cached_property
    def by_group(self) -> dict[str, dict[RunScores, Difference]]:
        """Each run minus the baseline in each group. All the tests are one family.

        Lengths are in ascending order, and other groups in descending order of mean difference.
        """
        runs = self.analyzed_runs
        subsets = {scores: split_scores(scores, self.groups) for scores in (*runs, self.baseline)}
        pairs = {
            (group, scores): (subsets[scores][group], subsets[self.baseline][group])
            for group in self.groups
            for scores in runs
        }
        differences = compute_differences(pairs, self.metric)
        groups = list(self.groups)
        if self.grouping != "length":
            groups.sort(
                key=lambda name: -sum(differences[name, run].by_video.mean() for run in runs)
            )
        return {group: {scores: differences[group, scores] for scores in runs} for group in groups}

    @cached_property
    def pairwise(self) -> dict[tuple[RunScores, RunScores], Difference]:
        """Each of `runs` minus each later one. All the tests are one family."""
        pairs = {pair: pair for pair in combinations(self.runs, 2)}
        return compute_differences(pairs, self.metric)
