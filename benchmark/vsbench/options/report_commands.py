"""The options of the commands that make a paper's table, qualitative figure and error analysis."""

from dataclasses import dataclass
from pathlib import Path

from vsbench.options import groups
from vsbench.options.declaration import declare_option
from vsbench.options.parsers import (
    make_choice_parser,
    make_integer_parser,
    make_list_parser,
    parse_boolean,
    parse_keyword,
    parse_metric,
    parse_path,
    parse_run_name,
    parse_text,
)


@dataclass(frozen=True)
class RunSelectionOptions(
    groups.OutputOptions, groups.ScoringOptions, groups.RunFilterOptions, groups.LabelOptions
):
    """The options that select the finished runs to show."""

    panel = groups.RunFilterOptions.panel

    methods: tuple[str, ...] = declare_option(
        "--method",
        "M",
        "A run, as the leaderboard names it, such as 'vasnet [epochs=30]'. Default: all.",
        make_list_parser(parse_run_name),
        (),
    )
    select: str | None = declare_option(
        "--select",
        "RULE",
        "Only runs with this epoch selection rule: validation, last or test-peak.",
        groups.parse_selection_rule,
    )
    signatures: tuple[str, ...] = declare_option(
        "--signature",
        "TEXT",
        "If runs are not comparable, use those whose signature contains this text.",
        make_list_parser(parse_run_name),
        (),
    )
    sources: tuple[Path, ...] = declare_option(
        "--source",
        "PATH",
        "A store, a score file or bundles. Default: results/.",
        make_list_parser(parse_path),
        (),
    )


@dataclass(frozen=True)
class TableOptions(RunSelectionOptions):
    metrics: tuple[str, ...] = declare_option(
        "--metric",
        "NAME",
        "A metric that gets a column for each dataset and protocol. Default: f1 and kendall.",
        make_list_parser(parse_metric),
        (),
    )
    intervals: bool = declare_option("--intervals", "", "Show 95% intervals.", parse_boolean, False)
    spread: str | None = declare_option(
        "--spread",
        "KIND",
        "What follows ±: interval (as --intervals), or seeds (standard deviation over seeds).",
        make_choice_parser("spread", "interval", "seeds"),
    )
    marks: bool = declare_option("--marks", "", "Show significance marks.", parse_boolean, False)
    chart: bool = declare_option(
        "--chart", "", "Also draw each column's rows against the floors.", parse_boolean, False
    )
    published: tuple[str, ...] = declare_option(
        "--published",
        "M",
        "Add published figures: a method's name, all, or a CSV file.",
        make_list_parser(parse_text),
        (),
    )
    factors: tuple[str, ...] = declare_option(
        "--factor",
        "KEY",
        "For an ablation: a config key that gets a column. Each --method then expands to all "
        "of its configs.",
        make_list_parser(parse_run_name),
        (),
    )
    costs: tuple[str, ...] = declare_option(
        "--cost",
        "NAME",
        "A column from `vsbench profile`, such as params, gflops or latency_ms.",
        make_list_parser(parse_keyword),
        (),
    )
    caption: str | None = declare_option(
        "--caption", "TEXT", "The caption, as plain text, not LaTeX.", parse_text
    )


@dataclass(frozen=True)
class TimelineOptions(RunSelectionOptions):
    seed: int | None = declare_option(
        "--seed",
        "N",
        "The seed whose predictions are drawn. Default: the first.",
        make_integer_parser(0),
    )
    names: tuple[str, ...] = declare_option(
        "--name",
        "TEXT",
        "The display name of each --method, in the same order.",
        make_list_parser(parse_run_name),
        (),
    )
    width: str = declare_option(
        "--width",
        "NAME",
        "The figure width: page (default), or column for a two-column layout.",
        parse_keyword,
        "page",
    )


@dataclass(frozen=True)
class AnalyzeOptions(RunSelectionOptions):
    excluded_fields = ("methods",)

    by: str | None = declare_option(
        "--by",
        "KIND",
        "Group the videos by category (default on TVSum), length (default elsewhere) or video.",
        make_choice_parser("grouping", "category", "length", "video"),
    )
    baseline: str | None = declare_option(
        "--baseline",
        "RUN",
        "The run or reference row to subtract. Default: the floor with the highest mean.",
        parse_run_name,
    )
    metrics: tuple[str, ...] = declare_option(
        "--metric",
        "NAME",
        "A metric to analyze. Default: kendall, or f1 if a run has no τ.",
        make_list_parser(parse_metric),
        (),
    )
    names: tuple[str, ...] = declare_option(
        "--name",
        "TEXT",
        "The display name of each run, in the same order.",
        make_list_parser(parse_run_name),
        (),
    )
