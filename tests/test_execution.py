"""Failures, interruptions and clusters. No finished trial is ever lost."""

import errno
import gc
import io
import os
import signal
import subprocess
import time
import weakref
from contextlib import chdir, nullcontext, redirect_stdout
from pathlib import Path

import psutil
import pytest

import vsbench
from conftest import ROOT, VSBENCH, find_program, require
from test_run import NETWORK, list_trials
from vsbench.cli import main
from vsbench.core.errors import TrialsFailed
from vsbench.execution.slurm import _list_queued_job_ids
from vsbench.training.trainer import Trainer

MOODY = f"{ROOT / 'tests/moody_method.py'}:Moody"
RUN = ["run", "--demo", "--target", "summe", "--method", MOODY, "--threads", "1", "--format", "csv"]
RUN += ["--select", "last"]  # so that only one fold predicts video_1


def fits():
    return Path("fits").read_text().split() if Path("fits").exists() else []


def wait_until(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_worker(process):
    try:
        return "vsbench.workers" in " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The table of a run without failures or interruptions."""
    directory, stdout = tmp_path_factory.mktemp("undisturbed"), io.StringIO()
    with chdir(directory), redirect_stdout(stdout), pytest.raises(SystemExit, match=r"^0$"):
        main(RUN)
    assert "chatter" not in stdout.getvalue()
    return stdout.getvalue()


@pytest.mark.parametrize(
    ("mood", "jobs", "reason"),
    [
        ("raise", 1, "in a bad mood"),
        ("nan", 1, "NaN"),
        ("memory", 2, "MemoryError"),
        ("die", 1, "killed"),
        ("die", 2, "killed"),
    ],
)
def test_a_trial_fails_alone_and_only_it_is_retried(cli, undisturbed, mood, jobs, reason):
    Path("mood").write_text(mood)
    failed = cli(*RUN, "--method", "ridge", "--jobs", jobs, code=1)
    assert set(failed.table["method"]) == {"ridge", "random", "constant", "position", "no-features"}
    assert len(list_trials()) == 9
    [record] = Path("results/runs").rglob("failure.txt")
    assert reason in record.read_text()
    assert reason in failed.err
    Path("mood").unlink()
    assert cli(*RUN).out == undisturbed
    assert len(fits()) == 5 + 1


def test_a_loss_that_turns_nan_fails_its_trial(cli):
    diverging = NETWORK.replace(":Network", ":Diverging")
    assert (
        "NaN in epoch 1"
        in cli("run", "--demo", "--target", "summe", "--method", diverging, code=1).err
    )


def test_a_full_disk_loses_no_finished_trial(cli, monkeypatch):
    command = [word.replace(MOODY, "ridge") for word in RUN]  # it runs in this process
    expected = cli(*command, "--out", "alone").out

    def flush(_):
        if len(list_trials()) >= 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flush)
        assert "No space left" in cli(*command, code=1).err
    assert len(list_trials()) == 2
    assert not list(Path().rglob(".partial*"))
    assert cli(*command).out == expected


@pytest.mark.parametrize(
    ("sent", "jobs"), [(signal.SIGKILL, 1), (signal.SIGKILL, 2), (signal.SIGINT, 2)]
)
def test_a_killed_run_leaves_no_worker_and_resumes_to_the_same_table(cli, undisturbed, sent, jobs):
    Path("mood").write_text("hang")
    with subprocess.Popen(
        [*VSBENCH, *RUN, "--jobs", str(jobs)],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        wait_until(lambda: Path("hanging").exists() and list_trials())
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(sent)
        assert b"Traceback" not in process.communicate()[1]
    assert len(workers) >= (jobs if jobs > 1 else 0)
    wait_until(lambda: not any(map(alive, workers)), seconds=10)
    Path("mood").unlink()
    finished = len(list_trials())
    resumed = cli(*RUN)
    assert f"{finished} stored" in resumed.err
    assert resumed.out == undisturbed


@pytest.mark.parametrize("delay", [0, 0.1, 0.25])
def test_ctrl_c_while_workers_start_ends_quietly(delay):
    with subprocess.Popen(
        [*VSBENCH, *RUN, "--jobs", "2"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        command = psutil.Process(process.pid)
        # The first worker only loads the method for planning.
        wait_until(lambda: sum(map(is_worker, command.children())) > 1, pause=0.005)
        time.sleep(delay)
        workers = command.children()
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        notes = process.communicate()[1]
    assert process.returncode == 130
    assert notes.endswith("0 stored, 5 to run.\n")
    wait_until(lambda: not any(map(alive, workers)), seconds=10)


def test_two_commands_share_a_store_and_run_each_trial_once(undisturbed):
    processes = [
        subprocess.Popen([*VSBENCH, *RUN], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    assert [each.communicate()[0] for each in processes] == [undisturbed] * 2
    assert len(fits()) == 5


def test_serial_and_parallel_networks_score_the_same(cli):
    command = [
        "run",
        "--demo",
        "--target",
        "summe",
        "--method",
        "dsnet-ab",
        "--epochs",
        2,
        "--threads",
        1,
    ]
    serial, parallel = (
        cli(*command, "--jobs", n, "--out", n, "--format", "csv").out for n in (1, 2)
    )
    assert serial == parallel


def queue(field="%i"):
    return subprocess.check_output(["squeue", "-hr", "-o", field], text=True).split()


@pytest.fixture
def slurm():
    """The test cluster. What a test leaves in its queue is cancelled."""
    require(os.environ.get("SLURM_CONF"), "no test Slurm is running; see .ci/slurm")
    find_program("sbatch")
    before = set(queue())
    yield
    if left := set(queue()) - before:
        subprocess.run(["scancel", *left], check=True)
        wait_until(lambda: not left & set(queue()))


ON_SLURM = [*RUN, "--folds", 2, "--executor", "slurm", "--cluster", "cluster.toml", "--no-wait"]


@pytest.mark.slurm
def test_parallel_holds_over_arrays_and_commands(cli, slurm, monkeypatch):
    """The node has room for two trials. Each job notes its start and ends before its trial."""
    monkeypatch.setattr("vsbench.execution.slurm.ARRAY_SIZE", 1)
    setup = ["echo start >> log", "sleep 1.5", "echo end >> log", "exit"]
    Path("cluster.toml").write_text(f"parallel = 1\nsetup = {setup}")
    cli(*ON_SLURM)
    cli(*ON_SLURM, "--set", "power=2")
    wait_until(lambda: not queue())
    assert Path("log").read_text().split() == ["start", "end"] * 4


@pytest.mark.slurm
@pytest.mark.parametrize(("asked", "sent"), [("", []), (', wckey = "lab"', ["--wckey=lab"])])
def test_a_wckey_is_sent_only_when_asked_for(cli, slurm, asked, sent):
    Path("cluster.toml").write_text(f'sbatch = {{ begin = "now+1hour"{asked} }}')
    cli(*ON_SLURM)
    script = subprocess.check_output(["scontrol", "write", "batch_script", queue()[0], "-"])
    assert [word for word in script.decode().split() if word.startswith("--wckey")] == sent


@pytest.mark.slurm
def test_a_requeued_trial_has_not_failed(cli, slurm):
    Path("cluster.toml").write_text("minutes = 60")
    Path("mood").write_text("hang")
    cli(*ON_SLURM)
    wait_until(lambda: Path("hanging").exists() and len(queue()) == 1)
    subprocess.run(["scancel", "--signal=USR2", *queue()], check=True)  # Slurm's warning
    wait_until(lambda: queue("%T") == ["PENDING"])
    assert not any(each.read_text() for each in Path("results").rglob("failure.txt"))


@pytest.mark.slurm
def test_a_study_on_slurm_is_submitted_once_and_a_cancelled_job_is_resumed(cli, slurm):
    Path("cluster.toml").write_text('partition = "test"\nminutes = 5\n')
    study = ["study", "mine.toml", "--demo", "--target", "summe", "--folds", 2, "--format", "csv"]
    study += ["--select", "last"]
    on_slurm = [*study, "--executor", "slurm", "--cluster", "cluster.toml"]

    Path("mine.toml").write_text(f'method = "{MOODY}"\nvary = {{ power = [1] }}\n')
    Path("mood").write_text("hang")
    assert "Submitted 2 trials" in cli(*on_slurm, "--no-wait").err
    wait_until(lambda: Path("hanging").exists() and len(queue()) == 1)
    assert "Submitted 0 trials; 1 submitted before" in cli(*on_slurm, "--no-wait").err
    subprocess.run(["scancel", *queue()], check=True)
    wait_until(lambda: not queue())
    Path("mood").unlink()

    Path("mine.toml").write_text(f'method = "{MOODY}"\nvary = {{ power = [1, 2] }}\n')
    collected = cli(*on_slurm)
    assert "cancelled" in collected.err
    assert "Submitted 3 trials" in collected.err
    assert len(fits()) == 4 + 1
    assert collected.out == cli(*study, "--threads", 1, "--out", "local").out


def test_bad_cluster_settings_are_named(get_cli_error):
    Path("cluster.toml").write_text("gpu = 1")
    assert "cluster.toml: Unknown key 'gpu'" in get_cli_error(
        *RUN, "--executor", "slurm", "--cluster", "cluster.toml"
    )


@pytest.mark.parametrize("fails", [False, True])
def test_a_trials_network_is_freed_before_the_next_trial(monkeypatch, fails):
    weights, still_alive, run = [], [], Trainer.run

    def watched_run(loop):
        still_alive.append(sum(each() is not None for each in weights))
        [optimizer] = loop.optimizers.by_name.values()
        weights.append(weakref.ref(optimizer.param_groups[0]["params"][0]))
        if fails:
            raise RuntimeError("out of memory")
        return run(loop)

    monkeypatch.setattr(Trainer, "run", watched_run)
    gc.disable()  # as good as the command line's rare collections
    try:
        with pytest.raises(TrialsFailed) if fails else nullcontext():
            vsbench.run("vasnet", demo=True, targets="summe", folds=3, epochs=1)
    finally:
        gc.enable()
    assert still_alive == [0, 0, 0]


def test_queued_jobs_include_those_in_hidden_partitions(tmp_path, monkeypatch):
    mock_squeue = tmp_path / "squeue"
    mock_squeue.write_text('#!/bin/sh\necho 7_0\ncase " $* " in *" --all "*) echo 8_0;; esac\n')
    mock_squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert _list_queued_job_ids() == {"7_0", "8_0"}
