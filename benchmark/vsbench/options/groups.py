"""The options that several commands share, in groups that are inherited together."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.options.declaration import Options, declare_option
from vsbench.options.parsers import (
    make_choice_parser,
    make_integer_parser,
    make_list_parser,
    parse_boolean,
    parse_budget,
    parse_datasets,
    parse_keyword,
    parse_metric,
    parse_overrides,
    parse_path,
    parse_positive_number,
    parse_text,
)

DEFAULT_BUDGET = 0.15
VALIDATION, LAST, TEST_PEAK = "validation", "last", "test-peak"
SELECTION_RULES = (VALIDATION, LAST, TEST_PEAK)
parse_selection_rule = make_choice_parser("selection rule", *SELECTION_RULES)


@dataclass(frozen=True)
class DataDirectoryOptions(Options):
    panel = "Data"

    data: Path | None = declare_option(
        "--data",
        "DIR",
        "The directory of the standard files. Default: $VSBENCH_DATA, or else the cache.",
        parse_path,
    )


@dataclass(frozen=True)
class DemoOptions(Options):
    panel = "Data"

    demo: bool = declare_option(
        "--demo",
        "",
        "Use small synthetic datasets and small models. Needs no network.",
        parse_boolean,
        False,
    )


@dataclass(frozen=True)
class DataOptions(DemoOptions, DataDirectoryOptions):
    panel = "Data"

    datasets: tuple[object, ...] = declare_option(
        "--dataset",
        "NAME[=FILE,INPUT=FILE...]",
        "A dataset to use. NAME determines its evaluation rules. Further inputs, such as "
        "audio=FILE or captions=FILE, and videos=DIR follow the file.",
        parse_datasets,
        (),
    )


@dataclass(frozen=True)
class LabelOptions(DataDirectoryOptions):
    """The options that locate the labels of result bundles."""

    panel = "Data"

    datasets: tuple[object, ...] = declare_option(
        "--dataset",
        "NAME[=FILE]",
        "A dataset file with the labels of result bundles, if it is not in the data directory.",
        parse_datasets,
        (),
    )


@dataclass(frozen=True)
class TargetOptions(DataOptions):
    panel = "Protocol"

    targets: tuple[str, ...] = declare_option(
        "--target",
        "NAME",
        "A dataset to test on. Default: every dataset that has reference summaries.",
        make_list_parser(parse_keyword),
        (),
    )
    protocol: str = declare_option(
        "--protocol",
        "NAME",
        "canonical (default), augmented or transfer.",
        parse_keyword,
        "canonical",
    )
    splits: str | None = declare_option(
        "--splits", "FILE", "A split file, or dsnet, vasnet or csta.", parse_text
    )


@dataclass(frozen=True)
class FoldOptions(TargetOptions):
    panel = "Protocol"

    folds: int | None = declare_option(
        "--folds", "N", "The number of disjoint folds. Default: 5.", make_integer_parser(2)
    )


@dataclass(frozen=True)
class RunFilterOptions(Options):
    """The options that filter stored runs. An option that is not set matches every run."""

    panel = "Run filter"

    targets: tuple[str, ...] = declare_option(
        "--target", "NAME", "Only runs on this dataset.", make_list_parser(parse_keyword), ()
    )
    protocols: tuple[str, ...] = declare_option(
        "--protocol", "NAME", "Only runs under this protocol.", make_list_parser(parse_keyword), ()
    )
    demo: bool = declare_option("--demo", "", "Only runs on synthetic data.", parse_boolean, False)


@dataclass(frozen=True)
class BudgetOptions(Options):
    panel = "Scoring"

    budget: float = declare_option(
        "--budget",
        "SHARE",
        "The summary's share of the video, as 0.15 (default) or 15%.",
        parse_budget,
        DEFAULT_BUDGET,
    )


@dataclass(frozen=True)
class ScoringOptions(BudgetOptions):
    panel = "Scoring"

    convention: str | None = declare_option(
        "--convention",
        "NAME",
        "The evaluator to follow: pgl-sum (default; also called dr-dsn), dsnet (also vasnet), "
        "csta, mr-hisum (default on Mr. HiSum) or triplesumm (default on MoSu).",
        parse_keyword,
    )


@dataclass(frozen=True)
class MetricOptions(Options):
    panel = "Scoring"

    metrics: tuple[str, ...] = declare_option(
        "--metric",
        "NAME",
        "A metric, such as f1, f1_max or kendall.",
        make_list_parser(parse_metric),
        (),
    )


@dataclass(frozen=True)
class SelectionOptions(ScoringOptions):
    panel = "Protocol"

    select: str = declare_option(
        "--select",
        "RULE",
        "The epoch selection rule: validation (default), last or test-peak.",
        parse_selection_rule,
        VALIDATION,
    )
    select_by: str | None = declare_option(
        "--select-by",
        "METRIC",
        "The metric that selects the epoch. Default: kendall, and f1 for test-peak.",
        make_choice_parser("--select-by", "kendall", "f1", "f1_mean", "f1_max"),
    )


@dataclass(frozen=True)
class TaskOptions(SelectionOptions, FoldOptions):
    """All options that determine a task."""


@dataclass(frozen=True)
class SeedOptions(Options):
    panel = "Method"

    seeds: int = declare_option(
        "--seeds", "N", "The number of seeds. Default: 1.", make_integer_parser(1), 1
    )


@dataclass(frozen=True)
class ConfigOptions(Options):
    panel = "Method"

    overrides: Mapping[str, object] = declare_option(
        "--set", "KEY=VALUE", "Override a key of the method's config.", parse_overrides, {}
    )


@dataclass(frozen=True)
class TrainingOptions(ConfigOptions):
    panel = "Method"

    epochs: int | None = declare_option(
        "--epochs", "N", "Train for at most this many epochs.", make_integer_parser(1)
    )


@dataclass(frozen=True)
class DeviceOptions(Options):
    panel = "Hardware"

    device: str = declare_option(
        "--device",
        "D",
        "auto (default), cpu, cuda, or a list such as cuda:0,cuda:2.",
        parse_keyword,
        "auto",
    )
    precision: str = declare_option(
        "--precision",
        "P",
        "auto (default: bf16 where it is native), fp32 or bf16.",
        make_choice_parser("precision", "auto", "fp32", "bf16"),
        "auto",
    )


@dataclass(frozen=True)
class EngineOptions(DeviceOptions, DemoOptions):
    """All options that determine how a network is executed."""

    panel = "Hardware"

    engine: str = declare_option(
        "--engine",
        "E",
        "tuned (default), plain (stock torch) or graphs (CUDA graphs).",
        make_choice_parser("engine", "tuned", "plain", "graphs"),
        "tuned",
    )
    threads: int | None = declare_option(
        "--threads",
        "N",
        "CPU threads for each trial. Default: the core count divided by --jobs.",
        make_integer_parser(1),
    )


@dataclass(frozen=True)
class ExecutionOptions(EngineOptions):
    panel = "Execution"

    jobs: int = declare_option(
        "--jobs",
        "N",
        "The number of parallel trials, distributed over the GPUs. Default: 1.",
        make_integer_parser(1),
        1,
    )
    executor: str = declare_option(
        "--executor",
        "NAME",
        "local (default) or slurm.",
        make_choice_parser("executor", "local", "slurm"),
        "local",
    )
    cluster: Path | None = declare_option(
        "--cluster", "FILE", "Slurm settings, as TOML.", parse_path
    )
    wait: bool = declare_option(
        "--wait/--no-wait",
        "",
        "With --no-wait, submit to Slurm and exit; run again to collect the results.",
        parse_boolean,
        True,
    )
    keep_weights: bool = declare_option(
        "--keep-weights",
        "",
        "Store each trial's weights, for `vsbench summarize`.",
        parse_boolean,
        False,
    )
    log: str | None = declare_option(
        "--log",
        "NAME",
        "tensorboard: write each epoch's losses and validation score to results/tensorboard.",
        make_choice_parser("--log", "tensorboard"),
    )
    force: bool = declare_option(
        "--force",
        "",
        "Retrain even if the trials are stored. The stored trials are kept.",
        parse_boolean,
        False,
    )
    dry_run: bool = declare_option(
        "--dry-run", "", "List the trials without running them.", parse_boolean, False
    )

    def __post_init__(self) -> None:
        if self.executor != "slurm" and (self.cluster or not self.wait):
            raise InputError("--cluster and --no-wait require --executor slurm.")


@dataclass(frozen=True)
class OutputOptions(Options):
    panel = "Output"

    out: Path = declare_option(
        "--out",
        "FOLDER",
        "The parent of results/ and reports/. Default: the current directory.",
        parse_path,
        Path(),
    )

    @property
    def results_directory(self) -> Path:
        return self.out / "results"

    @property
    def reports_directory(self) -> Path:
        return self.out / "reports"


@dataclass(frozen=True)
class PredictionOptions(Options):
    """The options for reading predictions made outside vsbench."""

    panel = "Predictions"

    normalize: str | None = declare_option(
        "--normalize",
        "HOW",
        "sigmoid or minmax, for scores that can be negative.",
        make_choice_parser("--normalize", "sigmoid", "minmax"),
    )
    kind: str = declare_option(
        "--kind",
        "KIND",
        "scores, summaries, spans (seconds) or frames (indices). Default: auto, which reads a 0 "
        "or 1 per frame as a summary.",
        make_choice_parser("--kind", "auto", "scores", "summaries", "spans", "frames"),
        "auto",
    )


@dataclass(frozen=True)
class OverwriteOptions(Options):
    panel = "Output"

    force: bool = declare_option(
        "--force", "", "Overwrite existing output files.", parse_boolean, False
    )


@dataclass(frozen=True)
class VideoOptions(OverwriteOptions, DeviceOptions):
    """The options for extracting features from raw videos."""

    panel = "Feature extraction"

    backbone: str | None = declare_option(
        "--backbone",
        "B",
        "The feature extractor: googlenet, inceptionv3, xception, efficientnet-b0, "
        "resnet50, nasnet (timm has only the large one), mobilenet, any timm model, or "
        "hf:ORG/MODEL for a Hugging Face model.",
        parse_text,
    )
    image_size: int | None = declare_option(
        "--image-size",
        "N",
        "The side of the backbone's input in pixels. Default: 224, or the model's own.",
        make_integer_parser(1),
    )
    backbone_weights: Path | None = declare_option(
        "--backbone-weights",
        "FILE",
        "The backbone's weights, instead of downloading them.",
        parse_path,
    )
    labels: tuple[Path, ...] = declare_option(
        "--labels",
        "PATH",
        "Annotators' labels: a .mat, .tsv, .json or .csv file, or a directory.",
        make_list_parser(parse_path),
        (),
    )
    every: int | None = declare_option(
        "--every", "N", "Sample every Nth frame.", make_integer_parser(1)
    )
    rate: float | None = declare_option(
        "--rate", "R", "Sample R frames per second.", parse_positive_number
    )
