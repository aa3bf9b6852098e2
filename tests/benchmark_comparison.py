"""The pytest plugin of `tox -e bench`. `--against COMMIT` lists what has become slower since.

The benchmarks of the working tree run a second time, on the packages of that commit.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from tabulate import tabulate

PACKAGE_DIRECTORIES = ("benchmark", "baselines", "protocols")
MAX_SLOWDOWN = 1.5
ARCHIVE_KEY = pytest.StashKey[bytes]()


def pytest_addoption(parser):
    parser.addoption("--against", metavar="COMMIT", help="Compare the times with this commit's.")


def pytest_sessionstart(session):
    """Read the commit before any benchmark runs, so that a wrong name fails at once."""
    config = session.config
    if commit := config.getoption("against"):
        command = ["git", "archive", "--end-of-options", commit, *PACKAGE_DIRECTORIES]
        process = subprocess.run(command, cwd=config.rootpath, capture_output=True)
        if process.returncode:
            raise pytest.UsageError(f"--against {commit}: {process.stderr.decode().strip()}")
        config.stash[ARCHIVE_KEY] = process.stdout


def pytest_terminal_summary(terminalreporter, config, exitstatus):
    if ARCHIVE_KEY not in config.stash or exitstatus == pytest.ExitCode.INTERRUPTED:
        return
    benchmarks = config._benchmarksession.benchmarks
    seconds = {benchmark.fullname: benchmark.stats.median for benchmark in benchmarks if benchmark}
    if seconds:
        commit = config.getoption("against")
        terminalreporter.section(f"benchmarks at {commit}")
        terminalreporter.flush()
        baseline_seconds = measure_baseline(config.stash[ARCHIVE_KEY], seconds, config.rootpath)
        terminalreporter.write_line(format_comparison(commit, baseline_seconds, seconds))


def measure_baseline(archive, test_ids, root):
    """Return the median seconds of those `test_ids` that pass on the packages in `archive`."""
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(directory, filter="data")
        python_path = os.pathsep.join(str(Path(directory, name)) for name in PACKAGE_DIRECTORIES)
        test_ids_by_file, seconds = {}, {}
        for test_id in test_ids:
            test_ids_by_file.setdefault(test_id.partition("::")[0], []).append(test_id)
        # A process for each file, since one that fails to import would stop the others.
        for index, file_test_ids in enumerate(test_ids_by_file.values()):
            output_path = Path(directory, f"{index}.json")
            command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--benchmark-quiet"]
            command += [f"--benchmark-json={output_path}", *file_test_ids]
            subprocess.run(command, cwd=root, env=os.environ | {"PYTHONPATH": python_path})
            if output_path.exists() and (text := output_path.read_text()):
                records = json.loads(text)["benchmarks"]
                seconds |= {record["fullname"]: record["stats"]["median"] for record in records}
        return seconds


def format_comparison(commit, baseline_seconds, seconds):
    """Return a list of the benchmarks that exceed `MAX_SLOWDOWN` or have no baseline."""
    ratios = {
        name: seconds[name] / baseline_seconds[name] for name in seconds if name in baseline_seconds
    }
    rows = [
        (name, 1000 * baseline_seconds[name], 1000 * seconds[name], ratios[name])
        for name in sorted(ratios, key=ratios.get, reverse=True)
        if ratios[name] > MAX_SLOWDOWN
    ]
    counts = f"{len(rows)} of {len(ratios)} benchmarks"
    lines = [f"{counts} are more than {MAX_SLOWDOWN} times slower than at {commit}."]
    if rows:
        header = ["Benchmark", f"{commit} (ms)", "Now (ms)", "Ratio"]
        lines.append(tabulate(rows, header, floatfmt=".1f"))
    lines += [f"Not measured at {commit}: {name}" for name in seconds if name not in ratios]
    return "\n".join(lines)
