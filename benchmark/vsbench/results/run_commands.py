"""The command that repeats a run."""

import shlex
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePath

from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores
from vsbench.core.settings import format_value
from vsbench.datasets.dataset import STANDARD_FEATURES, DatasetFiles
from vsbench.options.groups import VALIDATION
from vsbench.protocols.fold_builder import assign_test_folds, get_protocol
from vsbench.store.fingerprints import DataFingerprint
from vsbench.store.tuned_runs import TUNED_SETTING

SETTINGS_WITH_FLAGS = ("precision", "engine")


def format_run_command(
    scores: RunScores, fingerprints: Collection[DataFingerprint], redact: Callable[[str], str]
) -> str:
    """Return the command, or "" unless vsbench trained the run. `redact` maps each argument.

    `fingerprints` supply the datasets' file names. An unknown name is a placeholder in capitals.
    """
    run = scores.run
    if run.origin != Origin.MEASURED:
        return ""
    is_built_in = run.lineage.home.startswith("vsbench_baselines")
    arguments = [
        *(("vsbench", "study", "SEARCH_FILE") if run.lineage.search else ("vsbench", "run")),
        "--method",
        run.method if is_built_in else run.lineage.home or run.method,
        *_list_data_arguments(run, fingerprints),
        *_list_task_arguments(scores),
    ]
    for key, value in run.settings.items():
        if run.lineage.search and key in TUNED_SETTING:
            continue
        text = format_value(value)
        arguments += (
            [f"--{key}", text] if key in SETTINGS_WITH_FLAGS else ["--set", f"{key}={text}"]
        )
    if len(scores.seeds) > 1:
        arguments += ["--seeds", str(len(scores.seeds))]
    return shlex.join(map(redact, arguments))


def _list_data_arguments(run: RunKey, fingerprints: Collection[DataFingerprint]) -> Iterator[str]:
    files = {  # of several matches, the one with the most inputs
        fingerprint.files.name: fingerprint.files
        for fingerprint in sorted(fingerprints, key=lambda fingerprint: len(fingerprint.parts))
        if {part.digest for part in fingerprint.parts.values()} <= set(run.lineage.content)
    }
    is_demo = run.signature.is_synthetic and run.features.startswith("synthetic")
    names = list(dict.fromkeys([run.dataset, *run.signature.source_datasets]))
    if is_demo:
        yield "--demo"
    for name in names:
        is_standard = is_demo or (run.features == STANDARD_FEATURES and not run.inputs)
        yield from (
            "--dataset",
            name if is_standard else _format_dataset(name, files.get(name), run),
        )
    if len(names) > 1:
        yield from ("--target", run.dataset)
    if name := run.pretrain:
        yield from ("--pretrain", name if is_demo else _format_dataset(name, files.get(name), run))


def _format_dataset(name: str, files: DatasetFiles | None, run: RunKey) -> str:
    """Return the value of `--dataset` for `name`, with the inputs of `run`."""
    input_names = run.inputs.split("+") if run.inputs else []
    if files:
        parts = [path.name for path in (files.path, files.features) if path]
        parts += [
            f"{file.name}={file.path.name}" for file in files.inputs if file.name in input_names
        ]
        parts += ["videos=VIDEOS"] if files.videos else []
    else:
        is_file_name = name == run.dataset and PurePath(run.feature_name).suffix in (".h5", ".hdf5")
        parts = [run.feature_name if is_file_name else f"{name.upper()}.h5"]
        parts += [f"{input_name}={input_name.upper()}_FILE" for input_name in input_names]
    return f"{name}={','.join(parts)}"


def _list_task_arguments(scores: RunScores) -> Iterator[str]:
    run, signature = scores.run, scores.run.signature
    if run.protocol != "canonical":
        yield from ("--protocol", run.protocol)
    folds = [{f"{run.dataset}/{key}" for key in keys} for keys in scores.folds.values()]
    default_folds = assign_test_folds([f"{run.dataset}/{key}" for key in scores.videos], len(folds))
    if folds != default_folds or (len(folds) == 1 and run.dataset in signature.source_datasets):
        yield from ("--splits", "SPLIT_FILE")
    elif len(folds) not in (1, get_protocol("canonical").folds):
        yield from ("--folds", str(len(folds)))
    selection, _, budget = signature.selection.partition("@")
    if signature.rule != VALIDATION:
        yield from ("--select", signature.rule)
    if criterion := selection.partition("/")[2]:
        yield from ("--select-by", criterion)
    if budget:
        yield from ("--budget", budget)
