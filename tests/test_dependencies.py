"""A stored trial is reused exactly as long as what it read is unchanged."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from PIL import Image

import vsbench
from probes import (  # noqa: F401
    ARGUMENTS,
    TASK,
    count_trials,
    format_method,
    probe_project,
    run_probe,
    write_file,
)
from project import get_leaderboard_values

IMPORTS = "import os, json\nfrom pathlib import Path"
KEYS = [f"video_{number}" for number in range(1, 5)]


def assert_follows(change, reference="m.py:M"):
    """`change(value)` makes the method predict `value`."""
    change(1)
    assert run_probe(reference) == (1, True)
    assert run_probe(reference) == (1, False)
    change(2)
    assert run_probe(reference) == (2, True)
    change(1)
    assert run_probe(reference) == (1, False)


PATHS = {
    "os.path.join": "os.path.join('sav' + 'ed', 'video_1' + '.d' + 'at')",
    "Path /": "Path(__file__).parent / ('sav' + 'ed') / ('video_1' + '.d' + 'at')",
    "an f-string for each video": "f'saved/{video.key}.dat'",
    "a path inside a JSON file": "json.loads(Path('paths.json').read_text())['weights']",
    "a glob": "next(Path().glob('sav*/*.dat'))",
}


@pytest.mark.parametrize("path", PATHS)
def test_a_changed_file_retrains_however_its_path_is_built(path):
    write_file("m.py", format_method(f"Path({PATHS[path]}).read_text()", IMPORTS))
    write_file("paths.json", json.dumps({"weights": "saved/video_1.dat"}))
    assert_follows(lambda value: [write_file(f"saved/{key}.dat", value) for key in KEYS])


def write_hdf5(path, value):
    with h5py.File(path, "w") as file:
        file["value"] = value


def write_linked_hdf5(path, value):
    write_hdf5("target.bytes", value)
    if not Path(path).exists():
        with h5py.File(path, "w") as file:
            file["value"] = h5py.ExternalLink("target.bytes", "value")


def write_sqlite(path, value):
    Path(path).unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {value}")


def write_torch(path, value):
    import torch

    with Path(path).open("wb") as file:
        torch.save(torch.tensor(value), file)


def write_image(path, value):
    Image.new("L", (16 * value, 16)).save(path, "PNG")


READERS = {
    "numpy": ("numpy", "numpy.loadtxt(PATH)", write_file),
    "pandas": ("pandas", "pandas.read_csv(PATH, header=None).iloc[0, 0]", write_file),
    "torch": ("torch", "torch.load(PATH)", write_torch),
    "scipy": (
        "scipy.io",
        "scipy.io.mmread(PATH).item()",
        lambda path, value: scipy.io.mmwrite(Path(path).open("wb"), np.array([[value]])),  # noqa: SIM115
    ),
    "Pillow": ("PIL.Image", "PIL.Image.open(PATH).width / 16", write_image),
    "PyAV": ("av", "next(av.open(PATH).decode(video=0)).width / 16", write_image),
    "h5py": ("h5py", "h5py.File(PATH)['value'][()]", write_hdf5),
    "h5py, through a link": ("h5py", "h5py.File(PATH)['value'][()]", write_linked_hdf5),
    "safetensors": (
        "safetensors.numpy",
        "safetensors.numpy.load_file(PATH)['value'][0]",
        lambda path, value: safetensors.numpy.save_file({"value": np.array([value])}, path),
    ),
    "sqlite": (
        "sqlite3",
        "sqlite3.connect(PATH).execute('PRAGMA user_version').fetchone()[0]",
        write_sqlite,
    ),
    "a subprocess": ("subprocess", "subprocess.check_output(['cat', PATH])", write_file),
    "a shell": ("subprocess", "subprocess.check_output(f'cat {PATH}', shell=True)", write_file),
    "a thread": (
        "numpy, concurrent.futures as futures",
        "futures.ThreadPoolExecutor().submit(numpy.loadtxt, PATH).result()",
        write_file,
    ),
    "a process": (
        "numpy, concurrent.futures as futures",
        "futures.ProcessPoolExecutor(1).submit(numpy.loadtxt, PATH).result()",
        write_file,
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_retrains_whatever_reads_it(reader):
    modules, expression, write = READERS[reader]
    expression = expression.replace("PATH", "'.'.join(['w', 'dat'])")
    write_file("m.py", format_method(expression, f"import {modules}"))
    assert_follows(lambda value: write("w.dat", value))


def test_a_file_that_is_read_on_import_retrains_and_can_change_the_config():
    config = "class Config(vsbench.Method.Config):\n    gain: int = int(open('g' + '.txt').read())"
    write_file("m.py", format_method("self.config.gain", body=config))
    assert_follows(lambda value: write_file("g.txt", value))


def test_a_file_that_appears_retrains():
    write_file("m.py", format_method("2 if os.path.exists('extra' + '.txt') else 1", IMPORTS))
    extra = Path("extra.txt")
    assert run_probe() == (1, True)
    extra.touch()
    assert run_probe() == (2, True)


def test_a_file_that_is_added_to_a_listed_directory_retrains():
    write_file("m.py", format_method("len(os.listdir('sav' + 'ed'))", IMPORTS))
    write_file("saved/a", "")
    second = Path("saved/b")
    assert_follows(lambda value: second.touch() if value == 2 else second.unlink(missing_ok=True))


def test_a_module_that_is_imported_by_a_computed_name_retrains():
    write_file(
        "m.py", format_method("importlib.import_module('n' + 'et').VALUE", "import importlib")
    )
    assert_follows(lambda value: write_file("net.py", f"VALUE = {value}"))


@pytest.mark.parametrize("read", ["os.environ['GA' + 'IN']", "os.getenv('GA' + 'IN', 0)"])
def test_a_changed_variable_retrains_and_its_value_is_not_stored(monkeypatch, read):
    write_file("m.py", format_method(f"{read}[0]", IMPORTS))
    assert_follows(lambda value: monkeypatch.setenv("GAIN", f"{value}-secret-token"))
    monkeypatch.setenv("UNREAD", "1")
    assert run_probe() == (1, False)
    files = [path for path in Path("results").rglob("*") if path.is_file()]
    assert not any(b"secret-token" in path.read_bytes() for path in files)


def install_package(directory, version, source):
    """Write what `pip install` would."""
    for metadata in Path(directory).glob("backbone-*.dist-info"):
        shutil.rmtree(metadata)
    write_file(f"{directory}/backbone/__init__.py", source)
    metadata = f"{directory}/backbone-{version}.dist-info"
    write_file(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: backbone\nVersion: {version}")
    write_file(f"{metadata}/RECORD", f"backbone/__init__.py,sha256={version},1\n")
    shutil.rmtree(f"{directory}/backbone/__pycache__", ignore_errors=True)


@pytest.mark.parametrize(
    ("directory", "top", "expression"),
    [
        ("env/site-packages", "import backbone", "backbone.get_value()"),
        ("env/site-packages", "", "import backbone\nbackbone.get_value()"),
        ("env/site-packages", "", "__import__('back' + 'bone').get_value()"),
        ("target", "import backbone", "backbone.get_value()"),
        ("added", "import sys\nsys.path.append('added')\nimport backbone", "backbone.get_value()"),
    ],
)
def test_an_upgraded_package_retrains(directory, top, expression):
    if directory != "added":
        sys.path.append(str(Path(directory).absolute()))
    write_file("m.py", format_method(expression, top))
    assert_follows(lambda value: install_package(directory, value, f"get_value = lambda: {value}"))


def test_a_package_that_was_installed_with_target_is_a_library():
    sys.path.append(str(Path("target").absolute()))
    write_file("m.py", format_method("1", "def load():\n    import backbone"))
    install_package("target", 1, "VALUE = 1")
    assert run_probe() == (1, True)
    write_file("target/backbone/__init__.py", "VALUE = 1\nUNUSED = 2")  # it goes by its version
    assert run_probe() == (1, False)


def test_files_that_a_trial_writes_are_no_dependencies():
    lines = [
        "open('log.txt', 'a').write('line')",
        "calls = Path('calls.json')",
        "calls.write_text(str(1 + (int(calls.read_text()) if calls.exists() else 0)))",
        "with h5py.File('log.h5', 'a') as file: file[str(len(file))] = 1",
        "with tempfile.NamedTemporaryFile() as file: Path(file.name).read_bytes()",
        "len(os.listdir()) > 0",
    ]
    write_file("m.py", format_method("\n".join(lines), f"{IMPORTS}\nimport h5py, tempfile"))
    assert run_probe() == (1, True)
    assert run_probe() == (1, False)
    assert Path("log.txt").read_text() == "line" * 4


def test_one_line_names_what_changed(cli, monkeypatch):
    expression = "helper.VALUE * int(open('w.txt').read()) * int(os.environ['GAIN'])"
    write_file("m.py", format_method(expression, f"{IMPORTS}\nimport helper"))
    changes = {
        "file w.txt": lambda value: write_file("w.txt", value),
        "variable GAIN": lambda value: monkeypatch.setenv("GAIN", str(value)),
        "file helper.py": lambda value: write_file("helper.py", f"VALUE = {value}"),
    }
    for change in changes.values():
        change(1)
    assert "reusing" not in cli("run", "--method", "m.py:M", *ARGUMENTS).err
    for name, change in changes.items():
        change(2)
        notes = cli("run", "--method", "m.py:M", *ARGUMENTS).err.splitlines()
        expected = f"Not reusing the stored trials of M: {name} changed."
        assert [line for line in notes if "reusing" in line] == [expected]


@pytest.mark.parametrize("method", ["m.py:M", "constant"])
def test_force_trains_again_and_keeps_the_earlier_trials(method):
    write_file("m.py", format_method("1"))
    options = ({}, {"force": True}, {}, {"force": True}, {})
    assert [run_probe(method, **option)[1] for option in options] == [
        True,
        True,
        False,
        True,
        False,
    ]
    assert count_trials() == 6
    assert sorted(vsbench.list_runs()["state"]) == ["complete", "replaced", "replaced"]


def test_a_run_never_mixes_trials_that_read_different_content(cli):
    replace = "subprocess.run('echo 2 > w.tmp; mv w.t?p w.txt', shell=True)"
    expression = f"value = open('w.txt').read()\n{replace}\nvalue"
    write_file(
        "m.py", format_method(expression, "import subprocess", "def fit(self, examples): pass")
    )
    write_file("w.txt", 1)
    assert "file w.txt changed" in cli("run", "--method", "m.py:M", *ARGUMENTS, code=1).err
    assert count_trials() == 1


def test_a_further_seed_does_not_join_trials_that_read_other_content():
    write_file("m.py", format_method("open('w' + '.txt').read()"))
    write_file("w.txt", 1)
    assert run_probe() == (1, True)
    write_file("w.txt", 2)
    assert run_probe(seeds=2) == (2, True)


@pytest.mark.usefixtures("no_charts")
def test_a_changed_file_marks_the_row_and_a_copied_project_reads_its_own(
    tmp_path_factory, monkeypatch
):
    write_file("m.py", format_method("(Path(__file__).parent / 'w.txt').read_text()", IMPORTS))
    write_file("w.txt", 1)
    run_probe()
    copy = shutil.copytree(".", tmp_path_factory.mktemp("other") / "copy")
    write_file("w.txt", 2)
    assert list(get_leaderboard_values()) == ["M (older code)"]
    monkeypatch.chdir(copy)
    assert list(get_leaderboard_values()) == ["M"]
    assert run_probe() == (1, False)


def test_trials_that_were_copied_without_their_manifest_are_not_reused():
    write_file("m.py", format_method("open('w' + '.txt').read()"))
    write_file("w.txt", 1)
    run_probe()
    shutil.rmtree("results/runs/dependencies")
    write_file("w.txt", 2)
    assert run_probe() == (2, True)
    assert run_probe() == (2, False)


def test_a_path_in_the_config_counts_by_its_content():
    config = "class Config(vsbench.Method.Config):\n    weights: Path = Path('a.txt')"
    write_file("m.py", format_method("self.config.weights.read_text()", IMPORTS, config))
    assert_follows(lambda value: write_file("a.txt", value))
    Path("a.txt").rename("b.txt")
    assert run_probe(overrides={"weights": "b.txt"}) == (1, False)


RESUMING = """
import os, vsbench
from outside_methods import Network
vsbench.training.checkpoint.MIN_INTERVAL_SECONDS = 0
vsbench.training.checkpoint.MAX_SAVE_TIME_FRACTION = float("inf")

class M(Network):
    def lr_factor(self, history):
        open("epochs.txt", "a").write(f"{len(history)} ")
        if len(history) == 2 and os.path.lexists("crash"):
            raise RuntimeError("interrupted")
        return float(open("rate.txt").read())
"""


@pytest.mark.parametrize(("rate", "expected"), [(1, "2"), (2, "0 1 2")])
def test_a_checkpoint_resumes_only_while_its_dependencies_hold(rate, expected):
    write_file("m.py", RESUMING)
    write_file("rate.txt", 1)
    Path("crash").touch()
    with pytest.raises(vsbench.TrialsFailed):
        vsbench.run("m.py:M", epochs=3, **TASK)
    Path("crash").unlink()
    Path("epochs.txt").unlink()
    write_file("rate.txt", rate)
    vsbench.run("m.py:M", epochs=3, **TASK)
    assert Path("epochs.txt").read_text().split() == expected.split() * 2
