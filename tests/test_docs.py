"""Every command in the docs is run, on synthetic files with the names that the docs use."""

import json
import re
import shlex
import shutil
from pathlib import Path

import h5py
import pytest

import generated
import vsbench
from conftest import ROOT, require_pretrained_weights
from test_fetch import server  # noqa: F401 (a fixture)
from vsbench.io.text_files import load_definitions

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(
    r'^```(bash|python|toml|text)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL
)
OUTPUT_TITLE = "output"  # the title of a block that shows what the command before it prints first
TRAINING_COMMANDS = ("run", "study", "reproduce")


def write_splits(directory, demo):
    for item in load_definitions("downloads")["splits"]:
        keys = list(demo["summe" if "summe" in item["file"].lower() else "tvsum"])
        (directory / item["file"]).parent.mkdir(exist_ok=True)
        (directory / item["file"]).write_text(
            json.dumps([{"train_keys": keys[4:], "test_keys": keys[:4]}])
        )


def write_experiment(dataset, directory):
    """Write two folds of two epochs, in PGL-SUM's directory layout."""
    keys, folds = list(dataset), []
    for fold in range(2):
        test = keys[4 * fold : 4 * fold + 4]
        folds.append({"train_keys": [key for key in keys if key not in test], "test_keys": test})
        Path(f"{directory}/split{fold}").mkdir(parents=True)
        for epoch in range(2):
            scores = {key: (dataset[key].gtscore ** (epoch + 1)).tolist() for key in test}
            Path(f"{directory}/split{fold}/scores_{epoch}.json").write_text(json.dumps(scores))
    Path("splits.json").write_text(json.dumps(folds))


@pytest.fixture(scope="module")
def video_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    for index, name in enumerate("ab"):
        generated.write_video_file(directory / f"{name}.mp4", sound="aac", first_grey=index)
    return directory


@pytest.fixture
def user_files(demo, video_directory, monkeypatch, server):  # noqa: F811
    directory = Path(shutil.copytree(demo["tvsum"].path.parent, "data")).absolute()
    monkeypatch.setenv("VSBENCH_DATA", str(directory))
    write_splits(directory, demo)
    (directory / "ydata-tvsum50.mat").touch()  # so that there is nothing left to fetch
    monkeypatch.setattr("vsbench.datasets.hdf5_dataset.read_annotator_scores", lambda path: [])
    for name, source in {
        "tvsum": "tvsum",
        "tvsum_i3d": "tvsum",
        "tvsum_inception": "tvsum",
        "tvsum_clips": "tvsum",
        "summe6_inception": "summe",
        "youtube_highlights_i3d": "youtube",
    }.items():
        shutil.copy(demo[source].path, f"{name}.h5")
    for name in ("clips_flow", "clips_audio", "captions"):
        with h5py.File(f"tvsum_{name}.h5", "w") as file:
            file.update({key: example.video.features for key, example in demo["tvsum"].items()})
    Path("scores.json").write_text(
        json.dumps({key: example.gtscore.tolist() for key, example in demo["tvsum"].items()})
    )
    captions = {key: ["a dog"] * example.video.n_steps for key, example in demo["tvsum"].items()}
    Path("tvsum_captions.json").write_text(json.dumps(captions))
    write_experiment(demo["summe"], "summe_five_splits")
    write_experiment(demo["tvsum"], "experiment")
    shutil.copytree(video_directory, "videos")
    Path("labels.csv").write_text("video,annotator,start_seconds,end_seconds\na,x,1,2\nb,x,3,5\n")


def scale_down_command(arguments):
    """Return `arguments` with --dry-run for full-size training, and --demo for profiling."""
    trains_networks = "--method" not in arguments or {
        arguments[index + 1] for index, word in enumerate(arguments) if word == "--method"
    } - {"ridge", "ridge-plus"}
    if (
        arguments[0] in TRAINING_COMMANDS
        and trains_networks
        and not {"--demo", "--dry-run"} & set(arguments)
    ):
        return [*arguments, "--dry-run"]
    return [*arguments, "--demo", "--frames", "20"] if arguments[0] == "profile" else arguments


def extract_words(text):
    """Return the words of `text`. Numbers and marks differ between processors and datasets."""
    return re.findall(r"[^\W\d_]+", re.sub(r"\b[0-9a-f]{8,}\b|\de-\d+", "", text))


@pytest.mark.usefixtures("user_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "architecture.md"], ids=lambda page: page.name
)
def test_the_pages_commands_work_in_order(cli, capsys, page, request):
    if page.name != "leaderboard.md":
        request.getfixturevalue("no_charts")
    if page.name == "videos.md":
        require_pretrained_weights("inception_v3.tv_in1k")
    executed_count, printed = 0, ""
    for language, title, text in CODE_BLOCK.findall(page.read_text()):
        lines = text.replace("\\\n", " ").splitlines()
        if title == OUTPUT_TITLE:
            expected_output = extract_words(text)
            assert " ".join(expected_output) in " ".join(extract_words(printed))
        elif title:
            Path(title).write_text(text)
        elif language == "python":
            capsys.readouterr()
            exec(text, {})
            printed = capsys.readouterr().out
            executed_count += 1
        for line in lines if language == "bash" else ():
            if line.startswith("vsbench "):
                command, _, file = line.partition(" > ")
                printed = cli(*scale_down_command(shlex.split(command, comments=True)[1:])).out
                if file:
                    Path(file).write_text(printed)
                executed_count += 1
    assert executed_count
    if page.name == "adding-a-method.md":
        assert re.search(r"\| +\d \| Smooth", Path("reports/demo-leaderboard.md").read_text())
        rows = vsbench.leaderboard(demo=True).data
        taus = rows[(rows["metric"] == "kendall") & rows["rank"].notna()].set_index("method")
        assert taus["inputs"]["Listener"] == "audio+text"
        assert min(taus["value"]["Listener"], taus["value"]["Gan"]) > 0.3
        assert taus["value"]["Titled"] != 0
    if page.name == "own-loop.md":
        rows = vsbench.leaderboard().data
        ranked = rows[(rows["metric"] == "kendall") & rows["rank"].notna()].set_index("method")
        assert ranked["seeds"].to_dict() == {"linear": 3, "ridge": 1, "my-model": 1}
        assert sorted(ranked["rank"]) == [1, 2, 3]


@pytest.mark.usefixtures("user_files")
def test_the_inline_commands_of_the_studies_page_work(cli):
    commands = re.findall(
        r"`vsbench ((?:study|run) [^`]+)`", (ROOT / "docs/studies.md").read_text()
    )
    generated.write_mr_hisum(Path("data"))
    assert len(commands) > 8
    for command in commands:
        cli(*shlex.split(command), "--dry-run", *["--demo"] * ("features" in command))


def test_the_real_experiment_prints_what_its_page_shows(cli, data):
    page = (ROOT / "docs/scoring.md").read_text()
    expected_output = next(
        text for _, title, text in CODE_BLOCK.findall(page) if title == OUTPUT_TITLE
    )
    dataset = f"summe={data / 'summe_labels.h5'}"
    printed = cli("score", data / "experiments/summe_five_splits", "--dataset", dataset).out
    assert printed.startswith(expected_output)


def test_link_targets_exist():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                    for heading in headings
                ]


def test_ci_runs_the_readmes_test_command():
    [command] = [
        line for line in (ROOT / "README.md").read_text().splitlines() if line.endswith("pytest")
    ]
    assert command in (ROOT / ".ci/run").read_text()


def test_every_public_name_exists_and_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in vsbench.__all__ if not getattr(vsbench, name) or name not in text
    ] == []
