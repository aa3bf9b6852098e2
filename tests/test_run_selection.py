from operator import attrgetter

import pytest

from synthetic_scores import make_scores
from vsbench.results.run_selection import load_named_runs

SCORES = make_scores({"ridge": 55, "ridge [penalty=1.0]": 56, "ridge-plus": 57, "vasnet": 58}, {})
ALL_TITLES = [scores.run.title for scores in SCORES]


@pytest.mark.parametrize(
    ("names", "expected_titles"),
    [
        (["ridge", "human"], ["ridge", "ridge [penalty=1.0]"]),
        ([SCORES[3].run.version], ["vasnet"]),
        (["ridge-pls"], ALL_TITLES),  # it starts with `ridge`, but the suggestion is `ridge-plus`
        (["random"], ALL_TITLES),
        ([], ALL_TITLES),
    ],
)
def test_only_named_runs_are_loaded_unless_a_name_is_unknown(names, expected_titles):
    def load_runs(is_candidate):
        return [scores for scores in SCORES if is_candidate(scores.run)]

    loaded = load_named_runs(names, load_runs, attrgetter("run"))
    assert [scores.run.title for scores in loaded] == expected_titles
