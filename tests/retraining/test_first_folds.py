"""Today's code, trained again, gives each leaderboard row's committed scores on its first fold.

Not part of the default suite: see `tox -e retrain` in docs/results.md. A network's scores repeat
only on the same kind of processor, since training magnifies differences in rounding.
"""

import shlex
from dataclasses import replace

import pytest

from conftest import get_values
from test_committed_reports import link_data_files, read_bundled_runs, read_committed_runs
from vsbench.api import run as run_api
from vsbench.core.scores import to_frame

SCORE_FILE_ROWS = [
    row
    for row in read_committed_runs()
    if not row.run.is_reference
    and not row.run.lineage.study
    and row.run.signature.selection == "validation"
]


def format_test_id(row):
    run = row.run
    protocol = "pretrained" if run.pretrain else run.protocol
    return "-".join(
        filter(
            None, [protocol, run.dataset, run.method, run.inputs, run.features.partition(" ")[0]]
        )
    )


def build_command(run):
    """Return the command of a run in a score file, which records none."""
    inputs = [f"{name}=tvsum_clips_{name}.h5" for name in run.inputs.split("+") if name]
    command = f"vsbench run --method {run.method} --protocol {run.protocol} --target tvsum"
    command += " --dataset " + ",".join(["tvsum=tvsum_clips.h5", *inputs])
    highlights = "highlights=youtube_highlights_i3d.h5"
    if run.protocol != "canonical":
        command += f" --dataset {highlights}"
    return f"{command} --pretrain {highlights}" if run.pretrain else command


def select_first_fold(scores, metrics):
    table = to_frame([scores]).query("seed == 0 and fold == 1 and metric in @metrics")
    return get_values(table, "video", "metric").to_dict()


@pytest.fixture
def check_first_fold(data, cli, monkeypatch):
    """Return a function that runs only a command's first trial, and compares it with a row."""
    link_data_files(data)
    plan_runs, score_finished_runs, fresh_rows = run_api.plan_runs, run_api.score_finished_runs, []

    def plan_first_trial(*arguments):
        return [replace(plan, jobs=plan.jobs[:1]) for plan in plan_runs(*arguments)]

    def record_scores(*arguments):
        rows = score_finished_runs(*arguments)
        fresh_rows.extend(row for row in rows if not row.run.is_reference)
        return rows

    monkeypatch.setattr(run_api, "plan_runs", plan_first_trial)
    monkeypatch.setattr(run_api, "score_finished_runs", record_scores)

    def check_command(command, row, metrics):
        cli(*shlex.split(command)[1:], "--device", "cpu", "--threads", 1)
        [fresh], expected = fresh_rows, select_first_fold(row, metrics)
        assert expected
        assert select_first_fold(fresh, metrics) == pytest.approx(expected, abs=1e-9)

    return check_command


@pytest.mark.parametrize("row", read_bundled_runs(), ids=format_test_id)
def test_the_command_of_a_bundle_repeats_its_first_fold(row, check_first_fold):
    check_first_fold(row.details.command, row, ["f1", "kendall"])


@pytest.mark.parametrize("row", SCORE_FILE_ROWS, ids=format_test_id)
def test_the_f1_of_a_score_file_repeats_on_its_first_fold(row, check_first_fold):
    """These files have τ at the features' own steps, which no command computes."""
    check_first_fold(build_command(row.run), row, ["f1"])
