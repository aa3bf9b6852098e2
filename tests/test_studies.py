"""`vsbench study` and `vsbench reproduce`"""

from pathlib import Path

import pandas as pd
import pytest

import vsbench
from conftest import get_values
from test_reports import compile_to_text
from test_run import NETWORK, list_trials
from vsbench.datasets.demo import VIDEO_COUNTS
from vsbench.studies.study_file import load_study
from vsbench.studies.study_runner import create_analyses

DEMO_OPTIONS = {"demo": True, "targets": "summe", "folds": 2}


def write_study_file(text):
    Path("mine.toml").write_text(text)
    return "mine.toml"


def test_a_users_study_reuses_stored_trials(cli):
    scores = vsbench.run("ridge", **DEMO_OPTIONS)
    file = write_study_file('\ufeffmethod = "ridge"\r\n[vary]\r\npenalty = [10, 1000]\r\n')
    result = cli("study", file, "--demo", "--target", "summe", "--folds", 2, "--format", "csv")
    assert "2 stored, 2 to run" in result.err
    expected = get_values(vsbench.means(scores), "method", "metric")["ridge", "kendall"]
    assert get_values(result.table, "case", "method", "metric")[
        "penalty=10", "ridge", "kendall"
    ] == pytest.approx(expected)


@pytest.mark.parametrize(("overrides", "expected"), [(None, 3), (["epochs=7"], 7)])
def test_set_epochs_overrides_the_epochs_of_a_study_file(overrides, expected):
    file = write_study_file('method = "vslstm"\nsettings = { epochs = 3 }')
    [analysis] = create_analyses(load_study(file).parts, DEMO_OPTIONS | {"overrides": overrides})
    assert {job.spec.config["epochs"] for job in analysis.cases[0].plan.jobs} == {expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method = ridge", "not valid TOML"),
        ('method = "ridge"\nvaried = 1', "Unknown key 'varied'. Did you mean 'vary'"),
        ('method = "ridge"\nsettings = { fold = 2 }', "settings: Unknown key 'fold'"),
        ('method = "ridge"\nxyz = 1', "Choose from: title, method, analysis"),
        ('method = "ridge"\nvary = { penalti = [1] }', "Did you mean 'penalty'"),
        ('method = "ridge"\nvary = { penalty = [] }', "needs a list of values"),
        ('method = "ridge"\nmetrics = ["f2"]', "Unknown metric"),
        ("vary = { penalty = [1] }", "names no method"),
        (
            'method = "ridge"\nanalysis = "sensitivity"\nvary = { a = [false, true] }',
            "with numbers",
        ),
        ('method = "ridge"\nanalysis = "synergy"\nvary = { penalty = [1, 2] }', "two or more keys"),
        (
            'method = "ridge"\nanalysis = "tuning"\nsettings = { select = "test-peak" }',
            "validation",
        ),
        (
            'method = "ridge"\n[vary]\n' + "".join(f"k{n} = [1, 2, 3]\n" for n in range(30)),
            "past the limit",
        ),
    ],
)
def test_a_bad_study_file_gets_a_message(get_cli_error, text, message):
    assert message in get_cli_error("study", write_study_file(text), "--demo")


def test_synergy_follows_from_the_grid():
    grid = f'method = "{NETWORK}"\nvary = {{ lr = [0.001, 0.03], batch_size = [4, 1] }}\n'
    cells = get_values(
        vsbench.study(write_study_file(grid), **DEMO_OPTIONS).data.query("metric == 'kendall'"),
        "case",
    )
    actual = vsbench.study(
        write_study_file(grid + 'analysis = "synergy"'), **DEMO_OPTIONS
    ).data.query("metric == 'kendall'")
    base, batch, lr, full = (cells[f"lr={a} batch_size={b}"] for a in (0.001, 0.03) for b in (4, 1))
    assert get_values(actual, "case")["interaction"] == pytest.approx(full - lr - batch + base)
    assert (actual["ci95"] > 0).all()
    assert len(list_trials()) == 8


def test_synergy_shows_a_level_and_marks_a_significant_gain(cli, get_cli_error):
    grid = "vary = { lr = [1e-9, 0.03], batch_size = [4, 1] }"
    file = write_study_file(
        f'method = "{NETWORK}"\nanalysis = "synergy"\nmetrics = ["kendall"]\n{grid}'
    )
    [table] = vsbench.study(file, report="gains", seeds=3, **DEMO_OPTIONS).tables
    rows = {name.text: cell for name, cell in table.row_groups[0].cells}
    assert (rows["lr=0.03 alone"].text[0], rows["lr=0.03 alone"].mark) == ("+", "*")
    assert rows["full model"].mark == ""
    latex = Path("reports/demo-study-gains.tex").read_text()
    assert "\\label{tab:study-gains-1}" in latex
    assert [line[0] for line in latex.splitlines() if "Signature" in line] == ["%"]
    assert "--report takes letters" in get_cli_error("study", file, "--report", "../x")


def test_the_budget_study_on_real_tvsum_trains_nothing(cli, data):
    dataset = f"tvsum={data / 'tvsum_i3d.h5'}"
    vsbench.run("ridge", datasets=dataset, folds=2, budget=0.2)
    file = write_study_file('analysis = "budget"\nbudgets = ["15%", 0.2]\nmetrics = ["f1"]')
    actual = get_values(
        cli("study", file, "--convention", "dsnet", "--format", "csv").table, "method", "case"
    )
    assert len(list_trials()) == 2
    assert actual["oracle", "budget=0.2"] == pytest.approx(64.0, abs=0.06)
    assert actual["random", "budget=0.15"] == pytest.approx(54.5, abs=0.3)
    assert Path("reports/study-mine-tvsum-1.pdf").exists()


def test_the_features_study_on_real_files(data):
    files = [f"tvsum={data / name}" for name in ("tvsum_i3d.h5", "tvsum_inception.h5")]
    table = vsbench.study("features", "ridge", datasets=files, folds=2).data.query(
        "metric == 'kendall' and method == 'ridge'"
    )
    assert table["case"].tolist() == ["features=tvsum_i3d.h5", "features=tvsum_inception.h5"]
    assert table["value"].nunique() == 2


def test_the_features_study_refuses_files_of_other_videos(get_cli_error, data):
    files = [
        f"--dataset=summe={data / name}" for name in ("summe6_inception.h5", "summe14_dino.h5")
    ]
    assert "differ in their splits" in get_cli_error(
        "study", "features", "--method", "ridge", *files
    )


@pytest.mark.parametrize(
    "space",
    [
        "vary = { penalty = [0.001, 1, 1000] }",
        'search = "optuna"\nrounds = 3\nvary.penalty = { low = 0.001, high = 1e3, log = true }',
    ],
)
def test_tuning_tests_only_the_best_validation_config_per_fold(space):
    report = vsbench.study(
        write_study_file(f'method = "ridge"\nanalysis = "tuning"\n{space}'), **DEMO_OPTIONS
    )
    assert len([trial for trial in list_trials() if not trial.spec.search]) == 6
    assert "Bold: each fold's best" in report.tables[0].notes[0]
    assert 'the run "ridge [tuned=per-fold]"' in report.tables[0].notes[0]
    assert vsbench.render(report).partition("Bold:")[0].count("**") == 2 * 2  # a cell for each fold
    assert set(report.data.query("metric == 'f1' and method == 'ridge'")["case"]) == {
        "tuned=per-fold"
    }
    taus = []
    for fold in (1, 2):
        winner = max(
            (trial for trial in list_trials() if trial.spec.fold == fold),
            key=lambda trial: trial.result.validation_score,
        )
        scores = vsbench.score(
            winner.load_predictions(), datasets="summe", demo=True, metrics="kendall"
        )
        taus.append(scores["value"].mean())
    assert get_values(report.data, "case", "method", "metric")[
        "tuned=per-fold", "ridge", "kendall"
    ] == pytest.approx(sum(taus) / 2)


def test_the_test_peak_is_never_below_the_last_epoch():
    actual = get_values(
        vsbench.study("selection", NETWORK, **DEMO_OPTIONS).data.query("metric == 'f1'"), "case"
    )
    assert actual["test-peak over last"] == pytest.approx(actual["test-peak"] - actual["last"])
    assert actual["test-peak over last"] >= 0


def test_a_built_in_study_takes_the_parts_that_fit_another_method(get_cli_error):
    listed = vsbench.study("sensitivity", NETWORK, dry_run=True, **DEMO_OPTIONS).data
    assert listed["config"].nunique() == 5
    assert "does not have" in get_cli_error("study", "ablation", "--method", "ridge", "--demo")


@pytest.fixture
def small_demo(tmp_path, monkeypatch):
    """Use a third of the demo's videos, in a cache of their own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, video_count in {"summe": 6, "tvsum": 6, "ovp": 2, "youtube": 2}.items():
        monkeypatch.setitem(VIDEO_COUNTS, name, video_count)


@pytest.mark.usefixtures("small_demo")
@pytest.mark.parametrize(("paper", "published"), [("hybridhit-unet", 65.02), ("savs-net", 60.2)])
def test_reproduce_writes_one_report_that_compiles(cli, paper, published):
    command = ["reproduce", paper, "--demo", "--epochs", 1, "--format", "csv"]
    planned = cli(*command, "--dry-run")
    assert "Skipped" in planned.err
    assert not list_trials()
    table = cli(*command).table
    assert sum(not trial.spec.search for trial in list_trials()) == len(planned.table)
    assert published in set(pd.to_numeric(table["published"]))
    directory = Path(f"reports/demo-reproduce-{paper}")
    text = (directory / "demo-report.md").read_text()
    assert all(
        expected in text
        for expected in ("SYNTHETIC", "Skipped", "Schedule", "published beside measured")
    )
    assert all(path.name in text for path in directory.glob("*.png"))
    assert "Published" in compile_to_text(directory / "demo-report.tex")


def test_reproduce_lists_the_items_that_lack_data(cli, data):
    result = cli(
        "reproduce",
        "hybridhit-unet",
        "--dataset",
        f"tvsum={data / 'tvsum_i3d.h5'}",
        "--dry-run",
        "--format",
        "csv",
    )
    assert len(result.table) == 5
    assert "Skipped, Table 2: There is no data for summe" in result.err
    assert "only tvsum is selected" in result.err


def test_a_studys_table_has_check_marks_and_emphasizes_only_above_the_floors():
    Path("switched.py").write_text(
        "from vsbench_baselines.ridge import Ridge\n"
        "class Switched(Ridge):\n"
        "    class Config(Ridge.Config):\n"
        "        looks: bool = True\n"
        "    def predict(self, video):\n"
        "        return super().predict(video) * self.config.looks\n"
    )
    file = write_study_file('method = "switched.py:Switched"\nvary = { looks = [false, true] }')
    [table] = vsbench.study(file, **DEMO_OPTIONS).tables
    rows, tau = table.row_groups[0].cells, table.header.index("τ")
    assert [(row[1].text, row[tau].bold) for row in rows] == [("", False), ("✓", True)]
    assert not any(cell.bold or cell.underline for cell in rows[0])


def test_a_budget_study_notes_differing_seed_counts():
    vsbench.run("ridge", seeds=2, **DEMO_OPTIONS)
    vsbench.run("ridge", overrides={"penalty": 1}, **DEMO_OPTIONS)
    report = vsbench.study(
        write_study_file('analysis = "budget"\nmetrics = ["f1"]'), **DEMO_OPTIONS
    )
    assert report.tables[0].notes[0] == "15 videos, 2 folds, 1 to 2 seeds."
