"""The leaderboard and the profile in `reports/` follow from `results/`."""

import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest

import vsbench
from conftest import ROOT, get_values
from test_reports import compile_to_text
from vsbench.core.scores import to_frame
from vsbench.reports import costs
from vsbench.store.bundles import find_bundles, read_bundle
from vsbench.store.profiles import read_profiles
from vsbench.store.score_files import read_score_file

RESULTS, REPORTS = ROOT / "results", ROOT / "reports"
BUNDLES, STUDY_SCORES = RESULTS / "bundles", RESULTS / "studies"
FILES = sorted(STUDY_SCORES.glob("*.csv.gz"))


def read_runs(path):
    file = read_score_file(path)
    file.check_intact()
    return list(file.scores)


def read_committed_runs():
    """Return the runs of the score files, except their copies in the budget study's file."""
    return [scores for file in FILES if file.name != "sweep.csv.gz" for scores in read_runs(file)]


def read_scores(path):
    return to_frame(read_runs(path))


def read_bundled_runs():
    return [read_bundle(path).scores for path in find_bundles(BUNDLES)]


def link_data_files(data):
    """Link the data files into the working directory, since a bundle's command has no paths."""
    for path in data.iterdir():
        Path(path.name).symlink_to(path)


def assert_report_is_committed(stem, text_suffixes=("md", "tex")):
    """Compare the files `stem` in the working directory's `reports/` with the committed ones."""
    for name in (f"{stem}.{suffix}" for suffix in text_suffixes):
        assert Path("reports", name).read_text() == (REPORTS / name).read_text()
    tables = (pd.read_csv(directory / f"{stem}.csv") for directory in (Path("reports"), REPORTS))
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


def test_the_leaderboard_is_rebuilt_despite_a_demo_run_of_its_methods(data):
    vsbench.run("ridge", demo=True, targets="tvsum", folds=2)
    shutil.copy(RESULTS / "profile.csv", "results")
    labels = [f"summe={data / 'summe_labels.h5'}", f"tvsum={data / 'tvsum_i3d.h5'}"]
    vsbench.leaderboard([BUNDLES, "results"], datasets=labels)
    assert_report_is_committed("leaderboard", ["md", "tex", "html"])


def test_every_row_of_the_leaderboard_is_a_verified_bundle():
    rows = pd.read_csv(REPORTS / "leaderboard.csv").query(
        "origin not in ['published', 'reference']"
    )
    assert set(rows["verification"]) == {"verified"}
    assert set(rows["version"]) == {scores.run.version for scores in read_bundled_runs()}


def test_no_committed_run_has_a_changed_schedule():
    runs = [scores.run for scores in [*read_committed_runs(), *read_bundled_runs()]]
    assert not [run for run in runs if "epochs" in run.settings]
    assert not [run for run in runs if "patience" in run.settings and not run.lineage.study]


def test_every_bundle_describes_its_features():
    assert all(scores.details.features_description for scores in read_bundled_runs())


def test_the_results_stay_small():
    files = [*FILES, *BUNDLES.rglob("*")]
    assert sum(path.stat().st_size for path in files) < 12_000_000


def test_the_command_of_a_ridge_bundle_repeats_its_scores(data, cli):
    command = "vsbench run --method ridge --dataset summe=summe_captions.h5 --seeds 3"
    [scores] = [scores for scores in read_bundled_runs() if scores.details.command == command]
    link_data_files(data)
    cli(*shlex.split(command)[1:], "--seeds", 1)
    fresh = read_scores(next(Path("results").glob("*.csv")))
    query = "method == 'ridge' and seed == 0 and metric == 'kendall'"
    actual, expected = (
        get_values(frame.query(query), "video").to_dict() for frame in (fresh, to_frame([scores]))
    )
    assert len(expected) == 25
    assert actual == pytest.approx(expected, abs=1e-3)  # another processor rounds differently


def read_marked_columns():
    """Return the headings of the committed Markdown's score columns that have a `*`, by title."""
    columns = defaultdict(set)
    for section in (REPORTS / "leaderboard.md").read_text().split("\n## ")[1:]:
        title, *lines = section.splitlines()
        header, *rows = (line.split("|") for line in lines if line.startswith("|"))
        for heading, *cells in zip(header, *rows, strict=True):
            if any(re.search(r"\d\\\*", cell) for cell in cells):
                columns[title].add(heading.strip())
    return columns


def test_the_readmes_claims_are_the_leaderboards():
    readme = " ".join((ROOT / "README.md").read_text().split())
    taus = pd.read_csv(REPORTS / "leaderboard.csv").query(
        "protocol == 'canonical' and origin != 'published' and metric == 'kendall'"
    )
    best = taus.query("origin == 'measured'").nlargest(1, "value").iloc[0]
    floors = get_values(taus.query("method == 'no-features'"), "dataset").groupby("dataset").max()
    assert (best["dataset"], best["verification"]) == ("tvsum", "verified")
    assert f"`{best['method']}` leads with a Kendall's τ of {best['value']:.3f}" in readme
    assert f"against {floors['tvsum']:.3f} for the best floor" in readme
    assert f"a floor with a τ of {floors['summe']:.3f}" in readme
    marked = [f"{title} {' '.join(names)}" for title, names in read_marked_columns().items()]
    assert marked
    assert not [text for text in marked if re.search(r"F1|(?<!with )(?<!from )SumMe", text)]


def test_the_profile():
    """The other profiles, with one thread, only give the leaderboard's rows their costs."""
    profiles = read_profiles([RESULTS])
    report = costs.build_profile_report(
        [profile for profile in profiles if profile.conditions.device.endswith("2 threads")]
    )
    assert vsbench.render(report, "latex") == (REPORTS / "profile.tex").read_text()
    assert (REPORTS / "profile.md").read_text().startswith(vsbench.render(report, "markdown"))


def test_the_latex_compiles():
    assert "ridge" in compile_to_text(*REPORTS.glob("[!d]*.tex"))


@pytest.mark.usefixtures("no_charts")
def test_the_page_names_a_rows_pretraining_once():
    page = vsbench.leaderboard(STUDY_SCORES, protocols="canonical").files[-1].read_text()
    assert "[pretrain=highlights]" in page
    assert "pretraining: highlights" not in page
