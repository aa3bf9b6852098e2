import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from conftest import ROOT, find_interpreter


@pytest.mark.parametrize("version", ["3.12", "3.14", "3.15"])
def test_the_source_compiles_without_warnings_on_each_python(version):
    script = """import pathlib, sys
for path in sys.argv[1:]:
    compile(pathlib.Path(path).read_bytes(), path, "exec")
print(*sys.version_info[:2], sep=".")"""
    packages = ("benchmark", "baselines", "protocols")
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    command = [find_interpreter(version), "-W", "error", "-c", script, *paths]
    assert subprocess.check_output(command, text=True).strip() == version


def test_the_readme_and_the_metadata_name_the_pinned_python():
    version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={version}"
    assert re.findall(r"python(\S*) -m venv", (ROOT / "README.md").read_text()) == [version] * 2


# atexit handlers and extension modules write after the command's last line, and so after END.
COMMAND_SCRIPT = """import sys, vsbench.cli
print(vsbench.__file__)
try:
    vsbench.cli.main()
finally:
    print("END", file=sys.stderr)"""


def test_the_wheel_contains_every_file_runs_the_demo_and_prints_nothing_at_exit():
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        wheel.extractall("site")
    for root in ("benchmark", "baselines", "protocols"):
        files = [
            path
            for path in (ROOT / root).rglob("*.*")
            if path.suffix not in (".pyc", ".nbi", ".nbc")
        ]
        assert all(Path("site", path.relative_to(ROOT / root)).exists() for path in files)

    arguments = ["run", "--protocol", "transfer", "--demo", "--epochs", "1"]
    process = subprocess.run(
        [sys.executable, "-c", COMMAND_SCRIPT, *arguments],
        env=os.environ | {"PYTHONPATH": str(Path("site").absolute())},
        check=True,
        capture_output=True,
        text=True,
    )
    module_path, stdout = process.stdout.split("\n", 1)
    assert Path(module_path).is_relative_to(Path("site").absolute())
    assert stdout.count("SYNTHETIC DATA") == stdout.count("hybridhit-unet") == 2
    assert process.stderr.endswith("END\n")
    assert "Warning" not in process.stderr
