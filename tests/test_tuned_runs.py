"""A search's result is a run, and its candidates are not."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import vsbench
from conftest import get_values
from test_run import list_trials
from vsbench.results.collection import ResultCollection
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.store.run_index import read_run_index
from vsbench.store.trials import open_store

OPTIONS = {"demo": True, "targets": "summe", "folds": 2}
TUNED = "ridge [tuned=per-fold]"
GRID = "vary.penalty = [0.001, 10, 1000]"  # 10 is the default
OPTUNA = 'search = "optuna"\nrounds = 2\nvary.penalty = { low = 0.001, high = 1e3, log = true }'
GAIN_METHOD = """
from pathlib import Path
import vsbench

class Gain(vsbench.Method):
    class Config(vsbench.Method.Config):
        column: int = 0
        power: int = 1

    def predict(self, video):
        gain = float(Path("gain.txt").read_text())
        return gain * abs(video.features[:, self.config.column]) ** self.config.power
"""


def run_search(space=GRID, method="ridge", **options):
    Path("search.toml").write_text(f'method = "{method}"\nanalysis = "tuning"\n{space}')
    return vsbench.study("search.toml", **OPTIONS | options)


def get_states():
    return sorted(vsbench.list_runs()[["run", "state"]].itertuples(index=False, name=None))


def list_configs(table):
    return set(table.query("method == 'ridge'")["config"])


@pytest.mark.usefixtures("no_charts")
@pytest.mark.parametrize("space", [GRID, OPTUNA], ids=["grid", "optuna"])
def test_commands_read_the_tuned_run_and_no_candidate(space, cli):
    report = run_search(space)
    expected = get_values(report.data, "method", "metric")["ridge"]["kendall"]

    assert get_states() == [(TUNED, "complete")]
    for arguments in (["table", "--factor", "penalty"], ["table"], ["leaderboard", "--variants"]):
        result = cli(*arguments, "--format", "csv")
        assert list_configs(result.table) == {"tuned=per-fold"}
        assert get_values(result.table, "method", "metric")["ridge"]["kendall"] == expected
        assert "Left out" not in result.err
    assert "on validation" in cli("compare", TUNED).out
    [score_file] = Path("results").glob("demo-canonical-*.csv")
    assert list_configs(vsbench.leaderboard(score_file).data) == {"tuned=per-fold"}


def test_the_tuned_run_has_the_best_candidates_predictions_of_each_seed(cli):
    run_search(seeds=2, keep_weights=True)
    exported = vsbench.export_run(TUNED)
    candidates = [trial for trial in list_trials() if not trial.spec.search]
    details = cli("runs", "show", TUNED).out
    for fold in (1, 2):
        by_penalty = {}
        for trial in (trial for trial in candidates if trial.spec.fold == fold):
            by_penalty.setdefault(trial.spec.config["penalty"], []).append(trial)
        best = max(by_penalty.values(), key=lambda trials: trials[0].result.validation_score)
        for trial in best:
            actual = exported[f"seed{trial.spec.seed}"][f"fold{fold}"]
            for key, expected in trial.load_predictions().items():
                assert np.array_equal(actual[f"summe/{key}"], expected)
    assert "from: penalty=0.001; penalty=10; penalty=1000." in " ".join(details.split())
    collection = ResultCollection.from_paths([Path("results")])
    scores = collection.describe_runs(collection.collect_scores(ScoringConfig(0.15)))[0]
    assert scores.details.command.startswith("vsbench study SEARCH_FILE --method ridge --demo")
    assert "tuned" not in scores.details.command
    assert "penalty=0.001; penalty=10; penalty=1000." in scores.details.disclosures[0]
    assert all(trial.weights_path.exists() for trial in list_trials())
    assert list_configs(vsbench.timeline("video_1").data) == {"tuned=per-fold"}


def test_a_candidate_is_a_run_once_it_is_requested_and_outlives_the_search(cli, get_cli_error):
    run_search()
    [candidate_id] = {
        trial.spec.version for trial in list_trials() if trial.spec.config["penalty"] == 1000
    }
    for command in (["compare"], ["table", "--method"], ["runs", "export"]):
        assert candidate_id in get_cli_error(*command, candidate_id)
    vsbench.run("ridge", **OPTIONS)
    run_search()
    assert get_states() == [("ridge", "complete"), (TUNED, "complete")]
    assert "best of 3 configs on validation" in cli("compare", TUNED, "ridge").out

    assert "candidates are removed too: 4 trials" in cli("runs", "remove", TUNED, "--yes").out
    assert get_states() == [("ridge", "complete")]
    assert len(list_trials()) == 2


def test_without_the_run_index_only_the_default_and_scored_candidates_are_runs():
    vsbench.run("ridge", overrides={"penalty": 1000}, **OPTIONS)
    run_search()
    shutil.rmtree("results/runs/.current")
    assert [name for name, _ in get_states()] == ["ridge", "ridge [penalty=1000.0]", TUNED]


def test_an_interrupted_search_lists_its_candidates_and_never_scores_them(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("vsbench.studies.tuning_analysis.store_tuned_run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_search()
    assert [state for _, state in get_states()] == ["candidate"] * 3
    with pytest.raises(vsbench.InputError, match="no finished runs"):
        vsbench.table()
    vsbench.remove_run("ridge [penalty=0.001]")
    assert len(list_trials()) == 4


def test_a_search_replaces_one_over_the_same_keys_and_keeps_shared_candidates():
    run_search()
    [first_id] = vsbench.list_runs()["id"]
    run_search("vary.penalty = [10, 100]")
    assert get_states() == [(TUNED, "complete"), (TUNED, "replaced")]
    vsbench.remove_run(first_id)
    assert get_states() == [(TUNED, "complete")]
    assert {trial.spec.config["penalty"] for trial in list_trials()} == {10, 100, "tuned"}


def test_searches_over_other_keys_are_other_runs_and_follow_their_dependencies():
    Path("gain.py").write_text(GAIN_METHOD)
    Path("gain.txt").write_text("1")
    run_search("cases = [{}, { column = 1 }]", "gain.py:Gain")
    run_search("vary.power = [1]", "gain.py:Gain")
    names = [f"Gain [tuned=per-fold search={key}]" for key in ("column", "power")]
    assert get_states() == [(name, "complete") for name in names]
    Path("gain.txt").write_text("2.5")
    assert [state for _, state in get_states()] == ["older code"] * 2


def test_a_format_1_run_index_names_the_same_manifests():
    vsbench.run("ridge", **OPTIONS)
    vsbench.run("ridge", force=True, **OPTIONS)
    store, file = open_store(Path("results")), Path("results/runs/.current/ledger.json")
    expected, fields = read_run_index([store]).entries, json.loads(file.read_text())
    for entry in fields["uses"].values():
        entry["token"] = f"{entry.pop('key')}+{entry.pop('revision')}"
        del entry["search"], entry["is_candidate"]
    file.write_text(json.dumps(fields | {"format": 1}))
    assert read_run_index([store]).entries == expected
