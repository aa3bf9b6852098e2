"""Converts the options and names that select stored runs into a collection, a filter and scores."""

from collections.abc import Callable, Sequence

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.run_key import RunKey
from vsbench.core.scores import Scores
from vsbench.datasets.dataset import Dataset
from vsbench.options.groups import RunFilterOptions
from vsbench.options.report_commands import RunSelectionOptions
from vsbench.protocols.fold_builder import get_protocol
from vsbench.results.collection import ResultCollection, RunPredicate
from vsbench.results.run_filter import RunFilter
from vsbench.results.run_names import build_unique_titles
from vsbench.results.run_search import find_runs_by_name, is_name_candidate
from vsbench.scoring.reference_rows import STANDARD_ROW_NAMES
from vsbench.scoring.score_runs import ScoringConfig


def open_collection(options: RunSelectionOptions) -> ResultCollection:
    return ResultCollection.from_paths(options.sources or [options.results_directory], options)


def build_run_filter(options: RunFilterOptions) -> RunFilter:
    """Return the filter that `options` describe. Raise InputError for an unknown protocol."""
    for protocol in options.protocols:
        get_protocol(protocol)
    rule = options.select if isinstance(options, RunSelectionOptions) else None
    return RunFilter(options.targets, options.protocols, rule, options.demo)


def load_named_runs[Run](
    names: Sequence[str],
    load_runs: Callable[[RunPredicate], list[Run]],
    get_key: Callable[[Run], RunKey],
) -> list[Run]:
    """Call `load_runs` for only the runs that may match `names`, which is faster than for all.

    All runs are loaded if `names` has only reference rows, or if a name matches no run, since its
    error message suggests the other names.
    """
    if method_names := [name for name in names if name not in STANDARD_ROW_NAMES]:
        runs = load_runs(lambda key: is_name_candidate(key, names))
        titles = build_unique_titles(map(get_key, runs))
        if all(find_runs_by_name(name, titles) for name in method_names):
            return runs
    return load_runs(lambda key: True)


def collect_named_scores(
    collection: ResultCollection,
    names: Sequence[str],
    scoring: ScoringConfig,
    run_filter: RunFilter,
    datasets: Sequence[Dataset] = (),
) -> Scores:
    """Return the scores in `run_filter` that may match `names` or the reference rows of `scoring`.

    `datasets` supply features to metrics that need them.
    """

    def collect_scores(is_candidate: RunPredicate) -> Scores:
        all_scores = collection.collect_scores(
            scoring, lambda key: key in run_filter and is_candidate(key), datasets, names
        )
        return [scores for scores in all_scores if scores.run in run_filter]

    reference_names = [row.name for row in scoring.references]  # a floor can be a stored run too
    return load_named_runs([*names, *reference_names], collect_scores, lambda scores: scores.run)


def create_no_runs_error(options: RunSelectionOptions) -> InputError:
    filters = [*options.targets, *options.protocols, *filter(None, [options.select])]
    condition = f" for {format_list(filters)}" if filters else ""
    condition += " on synthetic data" if options.demo else ""
    sources = format_list(options.sources or [options.results_directory])
    return InputError(
        f"{sources} holds no finished runs{condition} at a budget of {options.budget:g}. "
        "`vsbench runs list` shows what there is."
    )
