"""The short labels by which the leaderboard distinguishes features, rows and rankings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_details import Verification
from vsbench.core.scores import RunScores
from vsbench.core.signature import UNSTATED, compute_digest
from vsbench.datasets import catalog
from vsbench.options.groups import TEST_PEAK, VALIDATION
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_run_notes, format_title_suffix
from vsbench.scoring.score_runs import is_reference_row


def get_feature_name(scores: RunScores) -> str:
    """Return the described name of the features, or else their file's. A reference row has none."""
    if is_reference_row(scores.run):
        return ""
    return scores.run.context.feature_set or scores.run.features


def list_feature_names(runs: Iterable[RunScores]) -> list[str]:
    """Return the distinct feature names of `runs`, the most common first."""
    counts = Counter(sorted(filter(None, map(get_feature_name, runs))))
    return [name for name, _ in counts.most_common()]


def format_feature_names(runs: Iterable[RunScores]) -> str:
    return format_list(list_feature_names(runs), 3, " / ")


def format_features_with_rate(scores: RunScores) -> str:
    """Return the features' name, with the step rate if it is not the standard one."""
    return "" if is_reference_row(scores.run) else scores.run.feature_label_with_rate


def format_row_suffix(ranking: Ranking, scores: RunScores) -> str:
    """Return the title of `scores` after the method's name, for use beside the features' name.

    The `features` qualifier is omitted.
    """
    qualifiers = ranking.qualifiers[scores.run]
    return format_title_suffix(
        scores.run, {key: value for key, value in qualifiers.items() if key != "features"}
    )


def format_row_label(ranking: Ranking, scores: RunScores) -> str:
    """Return the title of `scores`, with the features' name if `ranking` has several."""
    name = scores.run.context.feature_set
    has_alternatives = name and len(list_feature_names(ranking.methods)) > 1
    if not has_alternatives or is_reference_row(scores.run) or scores.run in ranking.custom_titles:
        return ranking.titles[scores.run]
    return f"{scores.run.method}{format_row_suffix(ranking, scores)} ({name})"


def format_row_notes(ranking: Ranking, scores: RunScores) -> str:
    """Return the caveats of a row, with a flag for disclosures and for unchecked scores.

    A bundle that was not recomputed is flagged only if `ranking` has one that was. A run with only
    scores is not flagged if all of `ranking` has only scores, which its title states.
    """
    statuses = {other.verification for other in ranking.methods}
    is_unchecked = (
        scores.verification == Verification.SCORES_ONLY and not ranking.is_scores_only
    ) or (scores.verification == Verification.CONSISTENT and Verification.VERIFIED in statuses)
    notes = [
        format_run_notes(scores),
        scores.verification if is_unchecked else None,
        "see disclosures" if scores.details.disclosures else None,
    ]
    return "; ".join(filter(None, notes))


def list_disclosures(ranking: Ranking, runs: Iterable[RunScores]) -> list[str]:
    """Return each distinct disclosure of `runs`, after the rows of `ranking` that it applies to.

    A disclosure that all rows of a method share is listed under the method's name.
    """
    names_by_text: dict[str, dict[str, None]] = defaultdict(dict)
    for scores in runs:
        method = scores.run.method
        method_runs = [other for other in ranking.methods if other.run.method == method]
        for text in scores.details.disclosures:
            is_shared = all(text in other.details.disclosures for other in method_runs)
            names_by_text[text][method if is_shared else format_row_label(ranking, scores)] = None
    return [f"{', '.join(names)}: {text}" for text, names in names_by_text.items()]


def get_ranking_id(ranking: Ranking) -> str:
    return compute_digest(str(ranking.signature), 6)


def list_other_source_titles(ranking: Ranking) -> list[str]:
    """Return the titles of the training datasets of `ranking`, except its test dataset."""
    names = ranking.signature.source_datasets
    return [catalog.get_entry(name).title for name in names if name != ranking.dataset]


def find_ranking_qualifiers(rankings: Sequence[Ranking]) -> dict[Ranking, list[str]]:
    """Return what distinguishes each of `rankings` from others on its dataset and protocol.

    A ranking that has only scores is always labelled so.
    """
    qualifiers = {
        ranking: [TEST_PEAK] if ranking.signature.rule == TEST_PEAK else [] for ranking in rankings
    }
    for describe in RANKING_DESCRIBERS:
        groups: dict[Hashable, list[Ranking]] = defaultdict(list)
        for ranking in rankings:
            groups[ranking.dataset, ranking.protocol, *qualifiers[ranking]].append(ranking)
        for group in groups.values():
            if len(set(map(describe, group))) > 1:
                for ranking in filter(describe, group):
                    qualifiers[ranking].append(describe(ranking))
    return {
        ranking: list(filter(None, dict.fromkeys([*texts, _describe_verification(ranking)])))
        for ranking, texts in qualifiers.items()
    }


def _describe_verification(ranking: Ranking) -> str:
    return str(Verification.SCORES_ONLY) if ranking.is_scores_only else ""


def _describe_selection(ranking: Ranking) -> str:
    selection = ranking.signature.selection
    if selection == VALIDATION:
        return ""
    return f"selection: {'not stated' if selection == UNSTATED else selection}"


def _describe_sources(ranking: Ranking) -> str:
    titles = list_other_source_titles(ranking)
    preposition = "with" if ranking.dataset in ranking.signature.source_datasets else "from"
    return f"{preposition} {' + '.join(titles)}" if titles else ""


RANKING_DESCRIBERS: Sequence[Callable[[Ranking], str]] = (
    _describe_selection,
    _describe_sources,
    lambda ranking: format_count(len(ranking.methods[0].videos), "video"),
    lambda ranking: format_count(len(ranking.methods[0].folds), "fold"),
    _describe_verification,
    lambda ranking: format_feature_names(ranking.methods),
    lambda ranking: f"signature {get_ranking_id(ranking)}",
)
"""In the order that they are tried."""
