"""The options of `vsbench submit` and `vsbench verify`."""

from dataclasses import dataclass
from pathlib import Path

from vsbench.options import groups
from vsbench.options.declaration import declare_option
from vsbench.options.parsers import make_list_parser, parse_boolean, parse_path, parse_run_name


@dataclass(frozen=True)
class SubmitOptions(
    groups.OverwriteOptions,
    groups.OutputOptions,
    groups.ScoringOptions,
    groups.RunFilterOptions,
    groups.LabelOptions,
):
    panel = "Bundle"

    all_runs: bool = declare_option(
        "--all", "", "Submit every complete run in the store.", parse_boolean, False
    )
    sources: tuple[Path, ...] = declare_option(
        "--source", "PATH", "A store to read. Default: results/.", make_list_parser(parse_path), ()
    )
    features: tuple[str, ...] = declare_option(
        "--features",
        "[NAME=]TEXT",
        "What the features are, and where they come from. NAME, as tables show it, is needed if "
        "the runs have different features.",
        make_list_parser(parse_run_name),
        (),
    )
    disclosures: tuple[str, ...] = declare_option(
        "--disclosure",
        "TEXT",
        "What a reader must know to judge the scores, such as tuning on test videos.",
        make_list_parser(parse_run_name),
        (),
    )
    command: str | None = declare_option(
        "--command",
        "TEXT",
        "The command that repeats the run. Default: its `vsbench run` command, if any.",
        parse_run_name,
    )
    output: Path | None = declare_option(
        "--output", "DIR", "The bundles' parent directory. Default: results/bundles.", parse_path
    )


@dataclass(frozen=True)
class VerifyOptions(groups.OutputOptions, groups.LabelOptions):
    """The options of `vsbench verify`."""
