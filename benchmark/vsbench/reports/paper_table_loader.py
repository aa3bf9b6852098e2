"""Loads the runs, costs and published figures that a paper table's file and options request."""

from collections.abc import Mapping, Sequence
from itertools import chain

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.report_commands import TableOptions
from vsbench.reports.costs import COSTS, match_costs
from vsbench.reports.emphasis import CellStyle, Emphasis
from vsbench.reports.paper_notes import describe_missing_floors
from vsbench.reports.paper_rows import (
    MethodRowBuilder,
    build_reference_rows,
    expand_all_configs,
    expand_row_spec,
)
from vsbench.reports.paper_table import PaperTable
from vsbench.reports.renderers.latex_escaping import is_latex_key
from vsbench.reports.table_file import RowSpec, TableFile
from vsbench.results.collection import ResultCollection
from vsbench.results.published_files import find_published_values
from vsbench.results.published_values import PublishedValue
from vsbench.results.ranking_selection import filter_by_signature
from vsbench.results.rankings import Ranking
from vsbench.results.run_matrix import (
    RunMatrix,
    build_default_matrix,
    build_filtered_rankings,
    build_run_matrix,
)
from vsbench.results.run_selection import (
    build_run_filter,
    collect_named_scores,
    create_no_runs_error,
    open_collection,
)
from vsbench.scoring.reference_rows import FLOOR_NAMES, STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.statistics.means import compute_means
from vsbench.store.profiles import read_profiles

DEFAULT_METRICS = ("f1", "kendall")


def load_paper_table(table_file: TableFile, options: TableOptions) -> PaperTable:
    """Return the content of the table, and log a warning for each requested item that it lacks."""
    published_values = {name: find_published_values(name) for name in options.published}
    metrics = list(dict.fromkeys(options.metrics or DEFAULT_METRICS))
    for name in (*metrics, *table_file.digits):
        validate_choice(name, LABEL_ONLY_METRICS, "metric")
    cost_names = [validate_choice(name, COSTS, "cost") for name in dict.fromkeys(options.costs)]
    requested_specs = _get_requested_rows(table_file, options)
    references = [spec for spec in requested_specs if spec.method[0] in STANDARD_ROW_NAMES]
    specs = [spec for spec in requested_specs if spec not in references]

    collection = open_collection(options)
    rankings = _load_rankings(collection, options, metrics, requested_specs)
    configs = {
        bundle.key.version: bundle.scores.details.config for bundle in collection.bundles.bundles
    } | {run.key.version: run.spec.config for run in collection.all_versions}
    matching = filter_by_signature(rankings, options.signatures)
    if options.factors and (options.methods or not specs):
        specs = expand_all_configs(specs, matching, options.factors, configs)
    else:
        specs = [
            row
            for spec in specs
            for row in expand_row_spec(spec, matching, options.factors, configs)
        ]
    if specs:
        matrix = build_run_matrix(rankings, [spec.method for spec in specs], options.signatures)
        matrix.log_choices(matrix.rankings)
        _warn_about_code_versions(specs, matrix)
    else:
        matrix = build_default_matrix(rankings, options.signatures)
        specs = [RowSpec(method=[row.first_run.title]) for row in matrix.rows]
    _require_requested_columns(matrix.rankings, options)

    rows = MethodRowBuilder(specs, matrix, options.factors, configs)
    runs = [scores.run for ranking in matrix.rankings for scores in ranking.methods]
    paper_table = PaperTable(
        matrix.rankings,
        _select_scored_metrics(matrix.rankings, metrics, options),
        rows.build_rows(),
        build_reference_rows(references, matrix.rankings),
        published=list(dict.fromkeys(chain.from_iterable(published_values.values()))),
        factors={key: table_file.factors.get(key, key) for key in options.factors},
        shared_config=rows.format_shared_config(),
        cost_names=cost_names,
        costs=match_costs(runs, read_profiles(collection.directories) if cost_names else []),
        style=CellStyle(
            Emphasis.BEST_AND_SECOND,
            options.spread or ("interval" if options.intervals else None),
            options.marks,
            table_file.digits,
        ),
        caption=options.caption or "",
        label=table_file.label,
        width=table_file.width,
    )
    _warn_about_omissions(paper_table, published_values)
    return paper_table


def _warn_about_code_versions(specs: Sequence[RowSpec], matrix: RunMatrix) -> None:
    for index, spec in enumerate(specs):
        runs = [row.first_run for row in matrix.rows if row.name_index == index]
        versions = {(run.context.feature_set, run.lineage.code) for run in runs}
        if len(versions) > len({feature_set for feature_set, _ in versions}):
            log.warning(
                "The columns of %s come from %d versions of its code, so each version has its own "
                "row. Run the current code on every column to get one row.",
                spec.method[0],
                len({code for _, code in versions}),
            )


def _get_requested_rows(table_file: TableFile, options: TableOptions) -> list[RowSpec]:
    """Return the rows of `options.methods` as the file specifies them, or else all of its rows."""
    if not options.methods:
        return table_file.rows
    spec_by_name = {row.method[0]: row for row in reversed(table_file.rows)}
    return [
        spec_by_name.get(name, RowSpec(method=[name])) for name in dict.fromkeys(options.methods)
    ]


def _load_rankings(
    collection: ResultCollection,
    options: TableOptions,
    metrics: Sequence[str],
    rows: Sequence[RowSpec],
) -> list[Ranking]:
    requested_names = [name for row in rows for name in row.method]
    references = [row for row in STANDARD_ROWS if row.name in (*FLOOR_NAMES, *requested_names)]
    # With the default metrics, a run is found even if it has none of the requested ones.
    scored_metrics = list(dict.fromkeys([*metrics, *DEFAULT_METRICS]))
    scoring = ScoringConfig(options.budget, options.convention, scored_metrics, references)
    scoring.validate_names()
    run_filter = build_run_filter(options)
    scores = collect_named_scores(collection, requested_names, scoring, run_filter)
    rankings = build_filtered_rankings(scores, run_filter)
    if not rankings:
        raise create_no_runs_error(options)
    return rankings


def _select_scored_metrics(
    rankings: Sequence[Ranking], metrics: Sequence[str], options: TableOptions
) -> list[str]:
    """Return the `metrics` that have scores. Only a default one, such as τ, may be missing."""
    present = {
        name for ranking in rankings for scores in ranking.methods for name in compute_means(scores)
    }
    missing = [name for name in metrics if name not in present]
    if missing and (options.metrics or missing == metrics):
        raise InputError(f"None of these runs has a score for {format_list(missing)}.")
    return [name for name in metrics if name in present]


def _require_requested_columns(rankings: Sequence[Ranking], options: TableOptions) -> None:
    present = {name for ranking in rankings for name in (ranking.dataset, ranking.protocol)}
    run_filter = build_run_filter(options)
    if missing := [
        name for name in (*run_filter.datasets, *run_filter.protocols) if name not in present
    ]:
        raise InputError(
            f"None of these methods has a finished run for {format_list(missing)}. "
            "`vsbench runs list` shows what there is."
        )


def _warn_about_omissions(
    paper_table: PaperTable, published_values: Mapping[str, Sequence[PublishedValue]]
) -> None:
    """Warn about missing floors, published figures and costs, and about invalid citation keys."""
    if floors_note := describe_missing_floors(paper_table.rankings, paper_table.metrics):
        incomplete_ranking = next(
            ranking
            for ranking in paper_table.rankings
            if any(map(ranking.list_missing_floors, paper_table.metrics))
        )
        command = (
            f"vsbench references --save --convention {incomplete_ranking.signature.convention}"
        )
        log.warning("%s `%s`, with the runs' own options, adds it.", floors_note, command)
    for name, figures in published_values.items():
        omitted = [figure for figure in figures if not paper_table.has_column_for(figure)]
        if len(omitted) == len(figures):
            log.warning("%s has no published figure for these columns.", name)
        elif user_figures := [
            f"{figure.method} on {figure.dataset}" for figure in omitted if not figure.source
        ]:
            log.warning(
                "%s: no column for some figures of %s.",
                name,
                format_list(dict.fromkeys(user_figures)),
            )
    costs = paper_table.costs.values
    names_without_costs = [
        row.name
        for row in paper_table.methods
        if not any(scores.run in costs for scores in row.runs.values())
    ]
    if paper_table.cost_names and names_without_costs:
        log.warning(
            "No costs for %s: `vsbench profile --dataset` measures them.",
            format_list(names_without_costs),
        )
    keys = [key for row in (*paper_table.methods, *paper_table.references) for key in row.cites]
    keys += [key for figure in paper_table.published for key in (figure.cite, figure.paper) if key]
    if invalid_keys := [key for key in dict.fromkeys(keys) if not is_latex_key(key)]:
        log.warning(
            "LaTeX cannot cite %s, so it is printed as text.", format_list(map(repr, invalid_keys))
        )
