"""Each command's options: the groups that it inherits, and the options specific to it."""

from dataclasses import dataclass
from pathlib import Path

from vsbench.options import groups
from vsbench.options.declaration import declare_option
from vsbench.options.parsers import (
    make_integer_parser,
    make_list_parser,
    parse_boolean,
    parse_file_stem,
    parse_keyword,
    parse_metric,
    parse_path,
    parse_positive_number,
    parse_run_name,
    parse_text,
)


@dataclass(frozen=True)
class RunOptions(
    groups.OutputOptions,
    groups.ExecutionOptions,
    groups.TrainingOptions,
    groups.SeedOptions,
    groups.TaskOptions,
):
    panel = groups.TrainingOptions.panel

    pretrain: str | None = declare_option(
        "--pretrain",
        "NAME[=FILE]",
        "Train once on this dataset, and start each fold from those weights.",
        parse_text,
    )


@dataclass(frozen=True)
class StudyOptions(RunOptions):
    report: str | None = declare_option(
        "--report",
        "NAME",
        "Write reports/study-NAME. Default: the study's name.",
        parse_file_stem,
    )


@dataclass(frozen=True)
class ReproduceOptions(RunOptions):
    excluded_fields = ("protocol",)


@dataclass(frozen=True)
class SplitFileOptions(groups.TaskOptions):
    excluded_fields = ("budget", "convention", "select_by")


@dataclass(frozen=True)
class CustomLoopOptions(groups.OutputOptions, groups.SeedOptions, groups.TaskOptions):
    """The options of `vsbench.folds()`."""


@dataclass(frozen=True)
class PredictionFileOptions(
    groups.OutputOptions, groups.PredictionOptions, groups.MetricOptions, groups.TaskOptions
):
    """The options of the commands that read prediction files."""

    excluded_fields = ("folds",)


@dataclass(frozen=True)
class ScoreOptions(PredictionFileOptions):
    select: str = declare_option(
        "--select",
        "RULE",
        "With several epochs: last (default) or test-peak. With one epoch, the rule that selected "
        "it: validation, last or test-peak.",
        groups.parse_selection_rule,
        groups.LAST,
    )
    save: str | None = declare_option(
        "--save", "NAME", "Save the predictions in the store under this name.", parse_run_name
    )
    model_id: str | None = declare_option(
        "--model-id",
        "ID",
        "With --save: add the folds and seeds to those that were saved with the same ID.",
        parse_run_name,
    )


@dataclass(frozen=True)
class CompareOptions(PredictionFileOptions):
    select: str = declare_option(
        "--select",
        "RULE",
        "Only runs with this epoch selection rule: validation, last or test-peak. For prediction "
        "files it has the same meaning as in `score`.",
        groups.parse_selection_rule,
        groups.LAST,
    )
    test: str = declare_option(
        "--test",
        "NAME",
        "mixed-t (default), paired-t, wilcoxon, permutation, corrected or two-sample.",
        parse_keyword,
        "mixed-t",
    )
    summary: tuple[str, ...] = declare_option(
        "--summary",
        "MEAN,SD,N",
        "Pass it twice for a two-sample t-test from summary statistics.",
        make_list_parser(parse_text),
        (),
    )


@dataclass(frozen=True)
class ReferencesOptions(groups.OutputOptions, groups.ScoringOptions, groups.FoldOptions):
    claim: float | None = declare_option(
        "--claim",
        "F1",
        "Report where this F1 ranks among the reference rows.",
        parse_positive_number,
    )
    tries: int = declare_option(
        "--tries",
        "N",
        "The N of the best-of-N random row. Default: 300.",
        make_integer_parser(1),
        300,
    )
    save: bool = declare_option(
        "--save", "", "Write the scores under results/.", parse_boolean, False
    )


@dataclass(frozen=True)
class LeaderboardOptions(
    groups.OutputOptions, groups.ScoringOptions, groups.RunFilterOptions, groups.LabelOptions
):
    metrics: tuple[str, ...] = declare_option(
        "--metric",
        "NAME",
        "The metric to rank by. Default: kendall. Each further metric adds a column.",
        make_list_parser(parse_metric),
        (),
    )
    all_tables: bool = declare_option(
        "--all", "", "Show every ranking and all published figures.", parse_boolean, False
    )
    variants: bool = declare_option(
        "--variants", "", "Rank the variants of studies too.", parse_boolean, False
    )


@dataclass(frozen=True)
class RunsOptions(groups.OutputOptions, groups.RunFilterOptions):
    keyword_names = {"protocols": "protocol"}


@dataclass(frozen=True)
class ExportOptions(RunsOptions, groups.OverwriteOptions):
    output: Path | None = declare_option(
        "--output", "FILE", "A JSON or CSV file. Default: stdout.", parse_path
    )


@dataclass(frozen=True)
class ListDataOptions(groups.DataOptions):
    """The options of `vsbench data list`."""


@dataclass(frozen=True)
class CheckDataOptions(groups.TargetOptions):
    """The options of `vsbench data check`."""


@dataclass(frozen=True)
class FetchOptions(groups.DataDirectoryOptions):
    mirror: str | None = declare_option(
        "--mirror",
        "URL",
        "Download every file from this base URL. Default: $VSBENCH_MIRROR.",
        parse_text,
    )


@dataclass(frozen=True)
class CheckMethodOptions(groups.EngineOptions, groups.ConfigOptions):
    excluded_fields = ("demo", "engine", "threads")


@dataclass(frozen=True)
class ProfileOptions(
    groups.OutputOptions, groups.EngineOptions, groups.ConfigOptions, groups.DataOptions
):
    frames: tuple[int, ...] = declare_option(
        "--frames",
        "T",
        "A video length in steps. Default: with --dataset its shortest, median and longest video, "
        "and otherwise 64, 293 and 1294.",
        make_list_parser(make_integer_parser(1)),
        (),
    )
    width: int | None = declare_option(
        "--width",
        "D",
        "The feature width. Default: the dataset's, or 1024.",
        make_integer_parser(1),
    )
