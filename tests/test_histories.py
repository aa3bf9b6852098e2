"""After any history of runs, edits and losses, a current number is what a fresh run gives.

`VSBENCH_HISTORIES=200` tries more histories than the default 8.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import vsbench
from generated import edit_array, write_standard_file
from project import MINE, list_trial_directories, write_helper, write_method

pytestmark = pytest.mark.usefixtures("no_charts", "new_worker")

SEEDS = 3
METRICS = ("f1", "kendall")
CONFIGS = {"": {}, "gain=2.0": {"gain": 2}}
PROTOCOLS = {
    "canonical": {"datasets": "clips=clips.h5", "folds": 2},
    "transfer": {"datasets": ["clips=clips.h5", "more=more.h5"], "targets": "clips"},
}
RUNS = {
    "config": st.sampled_from(list(CONFIGS)),
    "protocol": st.sampled_from(list(PROTOCOLS)),
    "seeds": st.integers(1, SEEDS),
}


@dataclass(frozen=True)
class ProjectState:
    """For each input that determines a result, whether it is edited."""

    method: bool = False
    helper: bool = False
    features: bool = False
    labels: bool = False
    source: bool = False

    def write(self):
        write_method(power=3 if self.method else 1)
        write_helper(column=int(self.helper))
        write_standard_file("clips.h5", videos=4, steps=20, width=4)
        write_standard_file("more.h5", videos=2, steps=20, width=4, seed=2 if self.source else 1)
        for key, edited in (("features", self.features), ("gtscore", self.labels)):
            if edited:
                edit_array("clips.h5", "video_2", key, lambda array: array[::-1])


EDITS = st.sampled_from(list(vars(ProjectState())))


def run_config(config, protocol, seeds):
    options = {"protocol": protocol, "overrides": CONFIGS[config], **PROTOCOLS[protocol]}
    return vsbench.run(MINE, seeds=seeds, **options)


@cache
def compute_fresh_means(files, config, protocol):
    """Return each seed's means, from a run in an empty directory."""
    with chdir(tempfile.mkdtemp(dir="..")):
        files.write()
        scores = run_config(config, protocol, SEEDS).query("method == 'Mine'")
    by_fold = scores.groupby(["metric", "seed", "fold"])["value"].mean()
    return by_fold.groupby(["metric", "seed"]).mean().unstack().loc[list(METRICS)].to_numpy()


def list_score_files():
    return sorted(Path("results").glob("*.csv"))


@pytest.fixture(autouse=True)
def no_web_page(monkeypatch):
    """Disable the page's template, which takes a third of each leaderboard's time."""
    monkeypatch.setattr("vsbench.api.leaderboard.render_leaderboard_page", lambda *_: "")


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.files = Path.cwd(), ProjectState()
        os.chdir(tempfile.mkdtemp(dir=self.root))
        self.files.write()
        # The runs made since the last edit or lost score file must be shown, with their seeds.
        self.expected_seed_counts = {}

    def teardown(self):
        os.chdir(self.root)

    @initialize(component=EDITS, **RUNS)
    def initialize_two_versions(self, component, config, protocol, seeds):
        """Store two versions, a state that short histories would seldom reach."""
        self.run_and_expect(config, protocol, SEEDS)
        self.toggle_edit(component, True, config, protocol, seeds)

    @rule(**RUNS)
    def run_and_expect(self, config, protocol, seeds):
        run_config(config, protocol, seeds)
        self.expected_seed_counts[config, protocol] = max(
            seeds, self.expected_seed_counts.get((config, protocol), 0)
        )

    @rule(component=EDITS, should_run=st.booleans(), **RUNS)
    def toggle_edit(self, component, should_run, config, protocol, seeds):
        self.files = replace(self.files, **{component: not getattr(self.files, component)})
        self.files.write()
        self.expected_seed_counts.clear()
        if should_run:
            self.check_leaderboard("results")
            self.run_and_expect(config, protocol, seeds)

    @rule()
    def add_comments(self):
        for file in (Path("mine.py"), Path("helper.py")):
            file.write_text(f"# a comment\n{file.read_text()}")

    @precondition(lambda self: list_trial_directories())
    @rule(start=st.integers(0, 3), step=st.integers(1, 4))
    def delete_trials(self, start, step):
        for directory in list_trial_directories()[start::step]:
            shutil.rmtree(directory)

    @precondition(lambda self: list_score_files())
    @rule(index=st.integers(0, 3))
    def delete_score_file(self, index):
        files = list_score_files()
        files[index % len(files)].unlink()
        self.expected_seed_counts.clear()

    @invariant()
    def check_all_sources(self):
        self.check_leaderboard("results")
        if list_score_files():
            self.check_leaderboard(list_score_files())

    def check_leaderboard(self, sources):
        current, expected_seed_counts = {}, self.expected_seed_counts
        try:
            rows = vsbench.leaderboard(sources).data.query("method == 'Mine'")
        except vsbench.InputError as error:
            if expected_seed_counts or "no finished runs" not in str(error):
                raise
            return
        rows = rows[~rows["title"].str.contains("older")]
        for (config, protocol), group in rows.groupby(["config", "protocol"]):
            assert group["metric"].is_unique, "two versions are current"
            actual, seeds = (
                group.set_index("metric")["value"][list(METRICS)],
                int(group["seeds"].max()),
            )
            by_seed = compute_fresh_means(self.files, config, protocol)
            # A loss can leave any of the seeds.
            means = [
                by_seed[:, subset].mean(axis=1) for subset in combinations(range(SEEDS), seeds)
            ]
            assert any(np.allclose(actual, mean, atol=1e-9, rtol=0) for mean in means), "not fresh"
            current[config, protocol] = seeds
        assert all(current.get(key, 0) >= seeds for key, seeds in expected_seed_counts.items()), (
            "missing seeds"
        )


def run_state_machine(example_count):
    options = settings(
        max_examples=example_count,
        stateful_step_count=10,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(History, settings=options)


def test_what_is_shown_as_current_is_what_a_fresh_run_gives():
    run_state_machine(int(os.environ.get("VSBENCH_HISTORIES", 8)))


@pytest.mark.parametrize(
    ("target", "fault", "message"),
    [
        ("vsbench.store.run_index.RunIndex.edited_code", frozenset(), "not fresh"),
        ("vsbench.store.run_index.RunIndex.replaced_data", frozenset(), "not fresh|two versions"),
        ("vsbench.core.scores.RunScores.merge_missing", lambda self, other: self, "missing seeds"),
    ],
    ids=["an edit is overlooked", "edited data is overlooked", "a run erases other seeds"],
)
def test_an_injected_fault_is_detected(monkeypatch, target, fault, message):
    monkeypatch.setattr(target, fault)
    with pytest.raises(AssertionError, match=message):
        run_state_machine(100)  # it stops at the first that fails
