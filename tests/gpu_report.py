"""The pytest plugin of `tox -e gpu`. It writes test outcomes and timings to one Markdown file."""

import platform
from collections import defaultdict
from importlib.metadata import version

import pytest
import torch
from tabulate import tabulate

from vsbench.training.hardware import describe_device, resolve_precision

REPORT_FILE = "gpu-report.md"
OUTCOMES = ("passed", "failed", "error", "skipped")
TABLE_TITLES = {
    "test_gpu_epoch": "Epoch: 32 training and 8 validation videos of 167 to 1,294 steps",
    "test_gpu_inference": "Inference at 293 steps, from features on the GPU to scores on the host",
}


def pytest_sessionstart():
    if not torch.cuda.is_available():
        raise pytest.UsageError(f"torch {torch.__version__} finds no CUDA device to measure.")


def pytest_terminal_summary(terminalreporter, config):
    test_ids = {
        outcome: [report.nodeid for report in terminalreporter.stats.get(outcome, [])]
        for outcome in OUTCOMES
    }
    benchmarks = [benchmark for benchmark in config._benchmarksession.benchmarks if benchmark]
    path = config.rootpath / REPORT_FILE
    path.write_text(format_report(describe_environment(), test_ids, benchmarks), encoding="utf-8")
    terminalreporter.write_line(f"Wrote {path}.")


def describe_environment():
    return {
        "GPU": describe_device("cuda:0")["device"],
        "CPU": describe_device("cpu")["device"],
        "Precision": f"fp32 for plain, otherwise {resolve_precision('auto', 'cuda:0')}",
        "Python": platform.python_version(),
        "torch": torch.__version__,
        "vsbench": version("vsbench"),
    }


def format_report(environment, test_ids, benchmarks):
    """Return Markdown. `test_ids` maps each outcome to the node ids of its tests."""
    lines = ["# GPU report", "", *(f"- {name}: {value}" for name, value in environment.items())]
    counts = ", ".join(f"{len(ids)} {outcome}" for outcome, ids in test_ids.items())
    lines += ["", "## Tests", "", f"{counts}.", ""]
    lines += [f"- Failed: `{test_id}`" for test_id in test_ids["failed"] + test_ids["error"]]
    for function_name, title in TABLE_TITLES.items():
        rows = defaultdict(dict)
        for benchmark in benchmarks:
            if benchmark.name.startswith(f"{function_name}["):
                name, engine = benchmark.params["name"], benchmark.params["engine"]
                rows[name] |= {"Method": name, engine: 1000 * benchmark.stats.median}
        table = tabulate(list(rows.values()), "keys", "pipe", floatfmt=".2f", missingval="–")
        caption = "Median milliseconds by engine, on synthetic features 1,024 wide."
        lines += ["", f"## {title}", "", caption, "", table]
    return "\n".join(lines) + "\n"
