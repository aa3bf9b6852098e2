"""The code hash changes with what can change a prediction, and with nothing else."""

import json
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT, find_interpreter
from probes import (  # noqa: F401
    ARGUMENTS,
    TASK,
    count_trials,
    format_method,
    import_local,
    probe_project,
    reused_tmp_path,
    run_probe,
    run_python,
    write_file,
)
from vsbench.methods.configured_method import configure_method, configure_methods
from vsbench.methods.loader import get_entry_points
from vsbench.methods.syntax import parse_syntax


def get_code_hash(reference="m.py:M"):
    return configure_method(reference, {}).code


def test_comments_docstrings_formatting_and_display_attributes_do_not_count():
    write_file("helper.py", "def twice(x):\n    return 2 * x")
    write_file("m.py", format_method("helper.twice(4)", "import helper"))
    first = get_code_hash()
    write_file("helper.py", '"""Tools."""\n\ndef twice( x ):\n  "Doubles."\n  return (2*x)  # fast')
    display = 'name = "Best"\npaper = "Ours"'
    write_file("m.py", format_method("helper.twice(0x4)", "import helper", display))
    assert get_code_hash() == first
    assert configure_method("m.py:M", {}).name == "Best"
    write_file("helper.py", "def twice(x):\n    return 3 * x")
    assert get_code_hash() != first


@pytest.mark.parametrize(
    "template",
    [
        format_method("len(self.name)", body="name = '{}'"),
        format_method("Backbone.name", "class Backbone:\n    name = '{}'"),
    ],
)
def test_a_name_that_the_method_reads_counts(template):
    write_file("m.py", template.format("small"))
    first = get_code_hash()
    write_file("m.py", template.format("larger"))
    assert get_code_hash() != first


def test_the_syntax_hash_is_that_of_released_stores():
    source = (
        b'class A(B, k=1):\n  def f(s, *a, b=2): return f"{a!r:>{b}} x" "y" f"{s:{b}}", u"\\xe9"'
    )
    assert parse_syntax(source).digest[:16] == "bc6abd713d0041ed"


HASH_SOURCES = """
import json, sys
sys.path[:0] = sys.argv[2:]
from pathlib import Path
from vsbench.methods.code_hash import SourceFile, find_sources, hash_harness, hash_sources
hashes = {}
for name, (files, uses_device) in json.loads(sys.argv[1]).items():
    roots = [SourceFile(m, Path(p), Path(p).read_bytes(), frozenset(c)) for m, p, c in files]
    hashes[name] = hash_sources(find_sources(roots, ["vsbench_baselines"]))
    hashes[name] |= hash_harness(uses_device)
print(json.dumps(hashes))
"""


@pytest.mark.parametrize("version", ["3.12", "3.14", "3.15"])
def test_the_built_in_methods_have_one_code_hash_on_every_python(version):
    methods = configure_methods(sorted(get_entry_points()), {}, None, demo=False)
    roots = {
        method.name: (
            [(f.module, str(f.path), sorted(f.methods)) for f in method.description.sources],
            method.traits.uses_device,
        )
        for method in methods
    }
    command = [find_interpreter(version), "-c", HASH_SOURCES, json.dumps(roots)]
    hashes = json.loads(subprocess.check_output([*command, ROOT / "benchmark", ROOT / "baselines"]))
    assert len({method.code for method in methods}) == len(methods) == len(hashes)
    for method in methods:
        assert hashes[method.name] | {"class": method.source.class_name} == method.code_hashes


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("vsbench/core/arrays.py", "values - values.min()", "values.max() - values"),
        ("vsbench/summary/keyshots.py", "\ndef keyshots(", "\nEDITED = 1\ndef keyshots("),
        ("vsbench_baselines/ridge.py", "\nclass Ridge(", "\nEDITED = 1\nclass Ridge("),
    ],
)
def test_an_edit_to_the_harness_or_a_built_in_method_retrains(file, old, new):
    for package in ("benchmark/vsbench", "baselines/vsbench_baselines"):
        shutil.copytree(ROOT / package, Path(package).name)
    command = ["-m", "vsbench", "run", "--method", "ridge", *ARGUMENTS]
    run_python(*command)
    source = Path(file).read_text()
    assert old in source
    Path(file).write_text(source.replace(old, new))
    run_python(*command)
    assert count_trials() == 4


def test_a_class_has_one_identity_however_it_is_named():
    write_file("conv.py", format_method("1", body="name = 'Shown'", name="Model"))
    absolute = f"{Path('conv.py').absolute()}:Model"
    references = ["conv.py:Model", absolute, "conv:Model", import_local("conv").Model]
    assert [run_probe(reference)[1] for reference in references] == [True, False, False, False]
    homes = {configure_method(reference, {}).description.home for reference in references}
    assert homes == {"conv.py:Model"}


def test_classes_that_one_function_made_differ_by_their_closures():
    made = textwrap.indent(format_method("sum(gain)"), "    ")
    write_file("m.py", f"def make(gain):\n{made}\n    return M\nA, B = make([1]), make([2])")
    make = import_local("m").make
    classes = [make(np.ones(3)), make(np.ones(3)), make(np.zeros(3)), "m.py:A", "m.py:B"]
    expected = [(3, True), (3, False), (0, True), (1, True), (2, True)]
    assert list(map(run_probe, classes)) == expected


@pytest.mark.parametrize(
    "change",
    [
        "m.M.gain = 2",
        "m.M.table['gain'] = 2",
        "m.OFFSET = 2",
        "m.helper.Net.width = 2",
        "late.VALUE = 2",
        "m.M.predict = lambda self, video: [2.0] * video.n_steps",
    ],
)
def test_a_plain_value_that_the_caller_assigns_reaches_the_trials(change):
    write_file("helper.py", "class Net:\n    width = 1")
    write_file("late.py", "VALUE = 1")
    product = "import late\nself.gain * self.table['gain'] * OFFSET * helper.Net.width * late.VALUE"
    attributes = "gain = 1\ntable = {'gain': 1}"
    write_file("m.py", format_method(product, "import helper\nOFFSET = 1", attributes))
    script = {"__name__": "__main__", "m": import_local("m"), "late": import_local("late")}
    assert run_probe(script["m"].M) == (1, True)
    exec(change, script)
    assert run_probe(script["m"].M) == (2, True)
    assert run_probe("m.py:M") == (1, False)


def test_old_code_is_never_stored_under_the_hash_of_the_file_that_replaced_it():
    write_file("m.py", format_method("helper.get_value() * helper.GAIN", "import helper"))
    write_file("helper.py", "GAIN = 1\ndef get_value(): return 1")
    cls = import_local("m").M
    write_file("helper.py", "GAIN = 3\ndef get_value(): return 2")
    run_probe(cls)
    assert run_probe("m:M")[0] == 6


SCRIPT_GLOBALS = """
import collections, dataclasses, enum, functools, logging, re, sys, threading, typing
from pathlib import Path
from random import random
import numpy as np
import torch
Kind = enum.Enum("Kind", "a b")
Pair = collections.namedtuple("Pair", "a b")
@dataclasses.dataclass
class Options:
    sizes: list = dataclasses.field(default_factory=list)
    @property
    def first(self): return self.sizes[0]
@vsbench.kernel()
def double(x): return 2 * x
THINGS = [logging.getLogger("m"), re.compile("a"), threading.Lock(), {"x", "y", "z"}, Kind.a]
THINGS += [Pair(1, 2), Options(), functools.partial(np.add, 1), Path(__file__).parent, np.eye(2)]
THINGS += [np.random.default_rng(0), typing.Optional[int], int | None, collections.defaultdict(int)]
torch.manual_seed(0)
THINGS += [torch.nn.Linear(2, 2), np.random.random]
GAIN = int(open("gain.txt").read())
"""


def test_a_scripts_class_is_reused_by_another_process_until_a_global_differs():
    config = "class Config(vsbench.Method.Config):\n    size: int = 1"
    method = format_method("THINGS, random()\ndouble(GAIN)", SCRIPT_GLOBALS, config)
    trial_counts = []
    for gain, comment in ((1, ""), (1, "# A comment moves every line.\n"), (2, "")):
        write_file("script.py", f"{comment}{method}\nvsbench.run(M, **{TASK})")
        write_file("gain.txt", gain)
        run_python("script.py")
        trial_counts.append(count_trials())
    assert trial_counts == [2, 2, 4]


def test_a_module_that_reads_the_command_line_retrains_for_other_arguments():
    top = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('gain')"
    write_file("m.py", format_method("OPTIONS.gain", f"{top}\nOPTIONS = parser.parse_args()"))
    write_file("script.py", f"import vsbench, m\nvsbench.run(m.M, **{TASK})")
    for gain in "112":
        run_python("script.py", gain)
    assert count_trials() == 4


def test_a_notebooks_class_is_reused_only_in_its_process_and_while_it_is_the_same():
    cell = {"__name__": "notebook"}
    exec(format_method("get_value() * GAIN", "GAIN = 1\ndef get_value(): return 1"), cell)
    assert [run_probe(cell["M"]) for _ in range(2)] == [(1, True), (1, False)]
    exec("GAIN = 2", cell)
    assert run_probe(cell["M"]) == (2, True)
    exec("def get_value(): return 3", cell)
    assert run_probe(cell["M"]) == (6, True)
    for _ in range(2):
        run_python("-c", f"{format_method('1')}\nvsbench.run(M, out='other', **{TASK})")
    assert count_trials("other") == 4
