import gc
import io
import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import typer.main
from hypothesis import settings

import vsbench
from vsbench.cli import main

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("VSBENCH_TEST_DATA", ROOT.parent / "shared" / "data"))
VSBENCH = [sys.executable, "-m", "vsbench"]

# The hub's HTTP client raises OverflowError for a timeout above epoll's limit of 2**31 ms.
MAX_HUB_TIMEOUT_SECONDS = 2_000_000
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > MAX_HUB_TIMEOUT_SECONDS:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(MAX_HUB_TIMEOUT_SECONDS)

# Collecting garbage among the libraries' objects, and rebuilding the parser for each command, would
# each take several percent of the tests' time.
gc.set_threshold(200_000)
typer.main.get_command = cache(typer.main.get_command)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


def require(available, reason):
    """Skip the test unless `available`. In CI, fail it instead."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_program(name):
    require(shutil.which(name), f"{name} is not installed")
    return shutil.which(name)


def find_interpreter(version):
    """Return the path of a runnable Python `version`, such as "3.12", for standard-library code.

    The path is that of the interpreter itself: a pyenv shim depends on the working directory.
    """
    process = subprocess.run(
        [find_program(f"python{version}"), "-c", "import sys; print(sys.executable)"],
        env=os.environ | {"PYENV_VERSION": version},
        capture_output=True,
        text=True,
    )
    require(process.returncode == 0, f"python{version} does not run: {process.stderr}")
    return process.stdout.strip()


def require_pretrained_weights(name):
    try:
        vsbench.pretrained_weights(name)
    except vsbench.InputError as error:
        require(False, str(error))


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("VSBENCH_DATA", raising=False)
        patch.setenv("VSBENCH_MIRROR", "nowhere:")  # no test may fetch from the real addresses
        yield


@pytest.fixture(scope="session", autouse=True)
def no_fsync():
    """No test can observe the flush to the disk, and each one blocks for milliseconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    require(DATA.is_dir(), f"the real test data is not in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def real(data):
    files = {"summe": "summe_labels.h5", "tvsum": "tvsum_inception.h5"}
    return {name: vsbench.load_dataset(name, data / file) for name, file in files.items()}


@pytest.fixture(scope="session")
def demo(private_cache):
    from vsbench.datasets.demo import VIDEO_COUNTS, ensure_demo_directory

    return {name: vsbench.load_dataset(name, data=ensure_demo_directory()) for name in VIDEO_COUNTS}


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False)


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command in this process and checks its exit code."""

    def run_command(*arguments, code=0):
        capsys.readouterr()
        exit_code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit_request:
            exit_code = exit_request.code
        result = CommandResult(exit_code, *capsys.readouterr())
        assert exit_code == code, result.err
        return result

    return run_command


@pytest.fixture
def get_cli_error(cli):
    """Return a function that runs a command, expects one input error and returns its message."""

    def run_command(*arguments):
        result = cli(*arguments, code=2)
        assert not result.out
        assert sum(line.startswith("Error: ") for line in result.err.splitlines()) == 1
        return result.err.partition("Error: ")[2]

    return run_command


def get_values(table, *keys):
    """Return the `value` column of a long `table`, indexed by the columns `keys`."""
    return table.set_index(list(keys))["value"]


@pytest.fixture
def no_charts(monkeypatch):
    """Disable the leaderboard's charts, which take most of a small leaderboard's time."""
    from vsbench.reports.renderers.formats import write_report

    def write_tables(report, *arguments):
        report.figures.clear()
        return write_report(report, *arguments)

    monkeypatch.setattr("vsbench.api.leaderboard.write_report", write_tables)


@pytest.fixture(scope="module")
def new_worker():
    """Give a module a worker without torch, whose forks take half the time.

    The shared worker keeps its libraries for the later tests that need them.
    """
    from vsbench.workers import client

    client.get_shared_worker()
    with closing(client.Worker()) as worker, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client._shared, "worker", worker)
        yield


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pyfunc_call():
    """A worker restarts when a variable changes, and pytest changes this one for each test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_CURRENT_TEST", raising=False)
        return (yield)
