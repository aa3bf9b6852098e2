"""Loads and caches the timelines that the leaderboard's web page shows."""

from dataclasses import replace

from vsbench.io.cache import CacheEntry, get_file_stamps, get_or_compute, hash_running_code
from vsbench.reports.leaderboard import Leaderboard
from vsbench.reports.web.timeline_data import (
    EncodedTimeline,
    EncodedTimelines,
    allocate_timeline_quota,
    encode_timeline,
)
from vsbench.results.collection import ResultCollection
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.scoring.video_timelines import build_run_timelines
from vsbench.store.stored_run import StoredRun, load_run


def load_page_timelines(
    board: Leaderboard, collection: ResultCollection, scoring: ScoringConfig
) -> EncodedTimelines:
    """Return the timelines of the best runs of `board`, within the page's quota.

    Only runs in a store have one. A timeline includes the annotators' mean, and a page that is
    built from bundles must not publish the labels that verified them.
    """
    store_ids = {run.id for run in collection.all_versions if run.complete_seeds}
    run_by_version = {run.id: run for run in collection.stored_runs if run.id in store_ids}
    quota = allocate_timeline_quota(board.rankings, board.metrics[0], run_by_version)
    versions = dict.fromkeys(run.version for run in quota.runs)
    return {
        version: _load_encoded_timelines(run_by_version[version], scoring, quota.videos_per_run)
        for version in versions
    }


def _load_encoded_timelines(
    run: StoredRun, scoring: ScoringConfig, video_count: int
) -> dict[str, EncodedTimeline]:
    """Return the first seed's timelines. They are cached, as shot selection dominates the cost."""
    files = sorted({file for trial in run.fold_trials for file in trial.directory.iterdir()})
    key = [run.key.version, scoring.budget, scoring.convention]
    state = [video_count, str(run.key.signature), get_file_stamps(files), hash_running_code()]

    def encode_timelines() -> dict[str, EncodedTimeline]:
        loaded_run = load_run(replace(run, trials=run.fold_trials))
        timelines = build_run_timelines(loaded_run, scoring, video_count)
        return {video: encode_timeline(timeline) for video, timeline in timelines.items()}

    return get_or_compute(CacheEntry("page-timelines", key, state), encode_timelines)
