"""The details that a leaderboard row gets from its trials, or from its key alone."""

import shlex
import shutil
from pathlib import Path

import pytest

import vsbench
from generated import write_standard_file
from vsbench.core.run_details import Verification
from vsbench.results.collection import ResultCollection
from vsbench.results.run_details import TEST_PEAK_DISCLOSURE, redact_directories
from vsbench.scoring.score_runs import ScoringConfig


def describe_only_run(source):
    collection = ResultCollection.from_paths([Path(source)])
    all_scores = collection.collect_scores(ScoringConfig(0.15, None, ["f1"], ()))
    [scores] = [
        scores for scores in collection.describe_runs(all_scores) if not scores.run.is_reference
    ]
    return scores


def test_the_command_in_the_details_repeats_the_run(cli):
    for name, seed in (("clips", 0), ("source", 1)):
        write_standard_file(f"{name}.h5", videos=6, steps=20, width=4, seed=seed)
    vsbench.run(
        "ridge",
        datasets=["clips=clips.h5", "extra=source.h5"],
        targets="clips",
        protocol="augmented",
        folds=2,
        seeds=2,
        select="test-peak",
        overrides={"penalty": 2},
    )
    stored = describe_only_run("results")
    assert stored.verification == Verification.STORED
    assert stored.details.config == {"penalty": 2}
    assert stored.details.disclosures == (TEST_PEAK_DISCLOSURE,)
    assert stored.details.training_seconds is not None
    cli(*shlex.split(stored.details.command)[1:], "--out", "second")
    assert describe_only_run("second").is_equal_to(stored)

    shutil.rmtree("results/runs")
    file_only = describe_only_run("results")
    assert file_only.verification == Verification.SCORES_ONLY
    assert file_only.details.command == stored.details.command.replace("source.h5", "EXTRA.h5")


@pytest.mark.parametrize(
    "text",
    [
        "weights=/home/alice/model.pt lr=0.1",
        "/Users/alice/My Models/model.pt",
        "/home/alice",
        "root=/home/alice/ lr=0.1",
        '["~alice/model.pt","C:\\\\Users\\\\alice\\\\model.pt"]',
        "../../alice/model.pt",
    ],
)
def test_redaction_removes_local_directories(text):
    redacted = redact_directories(text)
    assert "alice" not in redacted
    assert [word in redacted for word in ("model.pt", "lr=0.1")] == [
        word in text for word in ("model.pt", "lr=0.1")
    ]


@pytest.mark.parametrize("text", ["backbone=org/model", "https://example.org/a", "1 / 2"])
def test_redaction_keeps_other_text(text):
    assert redact_directories(text) == text
