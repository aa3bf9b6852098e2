"""Benchmark and evaluation harness for video summarization.

Names load on first use, so that `import vsbench` is fast and scoring never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES_BY_MODULE = {
    "api.analyze": ["analyze"],
    "api.bundles": ["submit", "verify"],
    "api.compare": ["compare"],
    "api.data": ["check_data", "fetch_data", "list_data"],
    "api.leaderboard": ["leaderboard"],
    "api.methods": ["check_method", "list_methods"],
    "api.profile": ["profile"],
    "api.references": ["references"],
    "api.run": ["run"],
    "api.runs": ["export_run", "list_runs", "remove_run", "show_run"],
    "api.score": ["means", "score"],
    "api.folds": ["folds"],
    "api.reproduce": ["reproduce"],
    "api.study": ["study"],
    "api.table": ["table"],
    "api.timeline": ["timeline"],
    "api.build": ["build_dataset"],
    "api.summarize": ["summarize"],
    "statistics.hypothesis_tests": ["t_test_from_summary"],
    "statistics.synergy": ["synergy"],
    "datasets.locate": ["load_dataset"],
    "reports.renderers.formats": ["render"],
    "core.errors": ["InputError", "TrialsFailed"],
    "core.kernels": ["kernel"],
    "core.method": ["InputShape", "Method"],
    "core.named_inputs": ["TimedInput"],
    "summary.keyshots": ["keyshots"],
    "summary.kts": ["segment"],
    "training.batches": ["Batch", "TimedBatch"],
    "training.pretrained": ["load_weights_into", "pretrained_weights"],
    "training.torch_method": ["TorchMethod"],
    "video.text_encoders": ["TextEncoder"],
    "core.video": ["Example", "Video"],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from vsbench.api.analyze import analyze as analyze
    from vsbench.api.build import build_dataset as build_dataset
    from vsbench.api.bundles import submit as submit
    from vsbench.api.bundles import verify as verify
    from vsbench.api.compare import compare as compare
    from vsbench.api.data import check_data as check_data
    from vsbench.api.data import fetch_data as fetch_data
    from vsbench.api.data import list_data as list_data
    from vsbench.api.folds import folds as folds
    from vsbench.api.leaderboard import leaderboard as leaderboard
    from vsbench.api.methods import check_method as check_method
    from vsbench.api.methods import list_methods as list_methods
    from vsbench.api.profile import profile as profile
    from vsbench.api.references import references as references
    from vsbench.api.reproduce import reproduce as reproduce
    from vsbench.api.run import run as run
    from vsbench.api.runs import export_run as export_run
    from vsbench.api.runs import list_runs as list_runs
    from vsbench.api.runs import remove_run as remove_run
    from vsbench.api.runs import show_run as show_run
    from vsbench.api.score import means as means
    from vsbench.api.score import score as score
    from vsbench.api.study import study as study
    from vsbench.api.summarize import summarize as summarize
    from vsbench.api.table import table as table
    from vsbench.api.timeline import timeline as timeline
    from vsbench.core.errors import InputError as InputError
    from vsbench.core.errors import TrialsFailed as TrialsFailed
    from vsbench.core.kernels import kernel as kernel
    from vsbench.core.method import InputShape as InputShape
    from vsbench.core.method import Method as Method
    from vsbench.core.named_inputs import TimedInput as TimedInput
    from vsbench.core.video import Example as Example
    from vsbench.core.video import Video as Video
    from vsbench.datasets.locate import load_dataset as load_dataset
    from vsbench.reports.renderers.formats import render as render
    from vsbench.statistics.hypothesis_tests import t_test_from_summary as t_test_from_summary
    from vsbench.statistics.synergy import synergy as synergy
    from vsbench.summary.keyshots import keyshots as keyshots
    from vsbench.summary.kts import segment as segment
    from vsbench.training.batches import Batch as Batch
    from vsbench.training.batches import TimedBatch as TimedBatch
    from vsbench.training.pretrained import load_weights_into as load_weights_into
    from vsbench.training.pretrained import pretrained_weights as pretrained_weights
    from vsbench.training.torch_method import TorchMethod as TorchMethod
    from vsbench.video.text_encoders import TextEncoder as TextEncoder
else:  # hidden from type checkers, so that they report a misspelled name
    __all__ = sorted(_MODULE_BY_NAME)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'vsbench' has no attribute {name!r}")
        return getattr(import_module(f"vsbench.{_MODULE_BY_NAME[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
