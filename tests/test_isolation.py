"""Each trial of a user's method starts from fresh module state, and leaves the caller alone."""

import linecache
import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest

import vsbench
from conftest import VSBENCH
from probes import (  # noqa: F401
    ARGUMENTS,
    TASK,
    format_method,
    import_local,
    probe_project,
    reused_tmp_path,
    run_probe,
    run_python,
    write_file,
)
from vsbench.store.trials import open_store

STATEFUL = """
import functools, threading
import vsbench

LOCK, FITS = threading.Lock(), []

@functools.cache
def get_backbone():
    return {"updates": 0}

class M(vsbench.Method):
    class Config(vsbench.Method.Config):
        gain: int = 1

    folds = []

    def fit(self, examples):
        with LOCK:
            get_backbone()["updates"] += 1
        self.folds.append(1)
        FITS.append(1)

    def predict(self, video):
        count = get_backbone()["updates"] * len(self.folds) * len(FITS)
        return [float(count * self.config.gain)] * video.n_steps
"""


def read_predicted_values():
    trials = list(open_store(Path("results")))
    return {float(scores[0]) for trial in trials for scores in trial.load_predictions().values()}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("origin", ["file", "module", "class", "script", "notebook"])
def test_no_state_crosses_trials(origin, jobs):
    write_file("m.py", STATEFUL)
    options = TASK | {"jobs": jobs, "seeds": 2}
    program = f"{STATEFUL}\nvsbench.run(M, **{options})"
    if origin == "script":
        write_file("script.py", program)
        run_python("script.py")
    elif origin == "notebook":
        run_python("-c", program)
    else:
        references = {"file": "m.py:M", "module": "m:M"}
        vsbench.run(references.get(origin) or import_local("m").M, **options)
    assert read_predicted_values() == {1}


def test_a_run_leaves_the_callers_import_state_alone():
    write_file("a/m.py", format_method("model.VALUE", "import model"))
    write_file("a/model.py", "VALUE = 1")
    write_file("model.py", "VALUE = 2")
    model = import_local("model")
    finders, search_path, modules = sys.meta_path[:], sys.path[:], dict(sys.modules)
    assert run_probe("a/m.py:M") == (1, True)
    assert (sys.meta_path, sys.path, sys.modules["model"]) == (finders, search_path, model)
    assert all(sys.modules[name] is module for name, module in modules.items())
    added = [sys.modules[name] for name in sys.modules.keys() - modules.keys()]
    assert not [module for module in added if str(Path.cwd()) in repr(module)]


ADD_SOURCES = "import sys, pathlib; sys.path.insert(0, str(pathlib.Path(__file__).parent / 'src'))"
IMPORT_STYLES = {
    "at the top": ("model.py", "import model", "model.VALUE"),
    "in a function": ("model.py", "", "from model import VALUE\nVALUE"),
    "by name": ("model.py", "import importlib", "importlib.import_module('mo' + 'del').VALUE"),
    "from a namespace package": ("nets/net.py", "", "import nets.net\nnets.net.VALUE"),
    "from a package": ("model/__init__.py", "import model", "model.VALUE"),
    "through sys.path": ("src/model.py", f"{ADD_SOURCES}\nfrom model import VALUE", "VALUE"),
    "through sys.path, late": ("src/net.py", "", f"{ADD_SOURCES}\nimport net\nnet.VALUE"),
}


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_each_method_imports_its_own_module_as_it_is_now(style):
    helper, top, expression = IMPORT_STYLES[style]
    write_file("model.py", "VALUE = 'the working directory has one too'")
    import_local("model")
    for directory, value in (("a", 1), ("b", 2)):
        write_file(f"{directory}/method.py", format_method(expression, top))
        write_file(f"{directory}/{helper}", f"VALUE = {value}")
    results = [run_probe(f"{directory}/method.py:M") for directory in "aba"]
    assert results == [(1, True), (2, True), (1, False)]
    py_compile.compile(f"a/{helper}")
    write_file(f"a/{helper}", "VALUE = 3")
    assert run_probe("a/method.py:M") == (3, True)


def test_a_file_may_have_the_name_of_a_library_that_it_imports():
    write_file("json.py", format_method("json.loads('1')", "import json"))
    assert run_probe("json.py:M") == (1, True)


def test_an_edit_during_a_run_does_not_reach_its_trials():
    edit = "open('helper.py', 'w').write('VALUE = 2')"
    write_file("m.py", format_method(f"{edit}\nimport helper\nhelper.VALUE"))
    write_file("helper.py", "VALUE = 1")
    assert run_probe() == (1, True)
    assert run_probe() == (2, True)


@pytest.mark.parametrize("origin", ["file", "notebook"])
def test_a_traceback_shows_the_users_line(origin, monkeypatch):
    source = format_method("1 / 0")
    write_file("m.py", source)
    cell = {"__name__": "notebook"}
    entry = len(source), None, source.splitlines(keepends=True), "cell-1"
    monkeypatch.setitem(linecache.cache, "cell-1", entry)
    exec(compile(source, "cell-1", "exec"), cell)
    with pytest.raises(vsbench.TrialsFailed):
        vsbench.run("m.py:M" if origin == "file" else cell["M"], **TASK)
    failure = next(Path("results").rglob("failure.txt")).read_text()
    assert "line 6, in predict\n    return [float(1 / 0)]" in failure


def test_methods_check_runs_in_the_callers_process():
    note_process = "open('pid.txt', 'w').write(str(os.getpid()))"
    write_file("m.py", format_method(f"{note_process}\n1", "import os", "learns = False"))
    vsbench.check_method("m.py:M")
    assert Path("pid.txt").read_text() == str(os.getpid())


def test_a_trial_finalizes_as_a_program_does(capsys):
    top = "import atexit\nLOG = open('log.txt', 'a')"
    lines = "LOG.write('x')\natexit.register(LOG.write, 'y')\nprint('printed')\n1"
    write_file("m.py", format_method(lines, top))
    run_probe()
    assert sorted(Path("log.txt").read_text()) == sorted("xy" * 4)
    assert capsys.readouterr().err.count("printed") == 4


def test_a_class_that_cannot_be_pickled_is_refused_with_the_cause():
    cell = {"__name__": "notebook"}
    exec(format_method("next(NUMBERS)", "NUMBERS = (n for n in range(9))"), cell)
    with pytest.raises(vsbench.InputError, match=r"cannot be pickled .*generator"):
        vsbench.run(cell["M"], **TASK)


def test_a_notebooks_class_draws_from_the_seeded_global_generators():
    cell = {"__name__": "notebook"}
    imports = "from random import getstate, Random\nfrom numpy.random import get_state"
    is_seeded = "getstate() == Random(self.runtime.seed).getstate()"
    exec(format_method(f"{is_seeded} and get_state()[1][0] == self.runtime.seed", imports), cell)
    assert run_probe(cell["M"]) == (1, True)


def test_torch_is_seeded_for_a_method_that_imports_it_as_it_runs():
    expression = "__import__('tor' + 'ch').initial_seed() == self.runtime.seed"
    write_file("m.py", format_method(expression))
    run_python("-m", "vsbench", "run", "--method", "m.py:M", *ARGUMENTS)
    assert read_predicted_values() == {1}


@pytest.mark.parametrize(
    ("method", "expected_imports"), [("vasnet", [False]), ("m.py:M", [True, False])]
)
def test_a_stored_run_imports_torch_in_no_process(cli, method, expected_imports):
    write_file("m.py", "from outside_methods import Network\nclass M(Network): pass")
    command = [*VSBENCH, "run", "--method", method, "--epochs", "1", *ARGUMENTS]
    if len(expected_imports) == 1:  # this process has torch loaded, so it trains faster
        cli(*command[len(VSBENCH) :])
    environment = os.environ
    search_path = ":".join(
        filter(None, [str(Path(__file__).parent), environment.get("PYTHONPATH")])
    )
    variables = {**environment, "PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": search_path}
    notes = [
        subprocess.run(command, capture_output=True, text=True, check=True, env=variables).stderr
        for _ in expected_imports
    ]
    assert [" torch.nn\n" in note for note in notes] == expected_imports
    assert "2 stored, 0 to run" in notes[-1]


@pytest.mark.parametrize(("top", "import_count"), [("", 2), ("os.environ['MODE'] = 'a'", 7)])
def test_a_library_is_imported_once_for_all_trials_unless_the_method_sets_a_variable(
    top, import_count
):
    """Planning imports it once too."""
    directory = Path(f"env{import_count}/site-packages").absolute()  # new, for a new worker
    write_file(directory / "backbone.py", "open('imports.txt', 'a').write('x')")
    sys.path.append(str(directory))
    write_file("m.py", format_method("1", f"import os\n{top}\nimport backbone"))
    run_probe(seeds=3)
    assert len(Path("imports.txt").read_text()) == import_count


def test_an_interrupt_in_a_trial_interrupts_the_caller():
    write_file("m.py", format_method("raise KeyboardInterrupt\n1"))
    with pytest.raises(KeyboardInterrupt):
        run_probe()


def test_an_invalid_default_is_refused_before_any_trial():
    config = "class Config(vsbench.Method.Config):\n    limit: float = float('inf')"
    write_file("m.py", format_method("1", body=config))
    with pytest.raises(vsbench.InputError, match="cannot take limit=Infinity"):
        run_probe()
