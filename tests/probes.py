"""Methods whose predictions show which value they read, and counting the trials that are run."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import vsbench
from generated import write_standard_file
from vsbench.store.trials import open_store

TASK = {"datasets": "clips=clips.h5", "folds": 2, "select": "last"}
ARGUMENTS = ["--dataset", "clips=clips.h5", "--folds", "2", "--select", "last"]


@pytest.fixture(name="tmp_path")
def reused_tmp_path(tmp_path_factory):
    """An empty directory with the same path in each test: a new `sys.path` restarts the worker."""
    path = tmp_path_factory.getbasetemp() / "project"
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    return path


@pytest.fixture(autouse=True)
def probe_project(tmp_path, monkeypatch):
    """Write a dataset in the test's directory, and unload the modules that came from there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    write_standard_file("clips.h5", videos=4, steps=20, width=4)
    yield
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if str(tmp_path) in f"{attributes.get('__file__')} {attributes.get('__path__')}":
            del sys.modules[name]


def write_file(path, text):
    """All files get one timestamp, so cached bytecode misses any edit that keeps the size."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(str(text)))
    os.utime(path, (10**9, 10**9))
    importlib.invalidate_caches()


def format_method(expression, top="", body="", name="M"):
    """Return the source of a method that predicts `expression`, after any lines before it."""
    *lines, value = expression.split("\n")
    members = [*body.split("\n"), "def predict(self, video):"]
    members += [f"    {line}" for line in (*lines, f"return [float({value})] * video.n_steps")]
    indented = "\n".join(f"    {line}" for line in members)
    return f"import vsbench\n{top}\nclass {name}(vsbench.Method):\n{indented}\n"


def count_trials(out="."):
    return len(list(open_store(Path(out, "results"))))


def run_probe(reference="m.py:M", **options):
    """Return the one value that the run predicts, and whether it trained."""
    out = options.get("out", ".")
    trial_count = count_trials(out)
    scores = vsbench.run(reference, **TASK | options)
    [version] = set(scores.query("origin == 'measured'")["version"])
    trials = [trial for trial in open_store(Path(out, "results")) if trial.spec.version == version]
    [value] = {float(scores[0]) for trial in trials for scores in trial.load_predictions().values()}
    return value, count_trials(out) > trial_count


def run_python(*arguments):
    finished = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert not finished.returncode, finished.stderr
    return finished.stdout.split()


def import_local(name):
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)
