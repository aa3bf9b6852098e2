"""`score` on files that hold training videos, labels, metadata, time spans or frame indices."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import vsbench
from generated import copy_videos, write_standard_file
from test_experiments import DATASET_OPTION, compute_expected_f1, write_json
from vsbench.predictions.exporting import format_predictions

KEYS = [f"video_{number}" for number in range(1, 7)]
TEST_KEYS = [KEYS[:2], KEYS[2:4], KEYS[4:]]


def generate_scores(keys=KEYS, seed=0):
    return {key: np.random.default_rng([seed, KEYS.index(key)]).random(40).tolist() for key in keys}


SCORES = generate_scores()


@pytest.fixture
def dataset():
    folds = [{"train_keys": sorted({*KEYS} - {*keys}), "test_keys": keys} for keys in TEST_KEYS]
    write_json("splits.json", folds)
    with h5py.File(write_standard_file("mine.h5"), "r+") as file:
        for key in KEYS:
            file[f"{key}/fps"] = 30.0
    return vsbench.load_dataset("mine", "mine.h5")


def score_f1(source, dataset, **options):
    return vsbench.score(source, dataset, metrics="f1", **options)


def compute_mean_f1(dataset, scores):
    return np.mean([compute_expected_f1(dataset[key], values) for key, values in scores.items()])


def compute_summary_f1(example, frames):
    summary, references = np.isin(np.arange(600), frames), example.user_summary
    return np.mean(200 * (references & summary).sum(1) / (references.sum(1) + summary.sum()))


def write_lines(path, records):
    Path(path).write_text("".join(f"{json.dumps(record)}\r\n" for record in records) + "\n")
    return path


def write_per_video(path_format, build_content):
    for index, (key, scores) in enumerate(SCORES.items()):
        write_json(f"exp/{path_format.format(key=key, index=index)}", build_content(key, scores))
    write_json("exp/config.json", {"lr": 0.1})
    write_lines("exp/log.jsonl", [{"epoch": 1, "loss": 0.5}])
    return "exp"


def write_splits_with_all_videos(dataset, path_format):
    """Write random scores for each fold's test videos, and the labels for its training videos."""
    labels = {key: example.gtscore.tolist() for key, example in dataset.items()}
    return [
        write_json(path_format.format(fold), labels | generate_scores(keys))
        for fold, keys in enumerate(TEST_KEYS)
    ]


@pytest.mark.parametrize("path_format", ["exp/split{}/mine_0.json", "exp/fold_{}.json"])
def test_training_videos_in_a_splits_file_are_never_scored(dataset, path_format):
    paths = write_splits_with_all_videos(dataset, path_format)
    table = score_f1("exp", dataset, splits="splits.json")
    assert table["video"].tolist() == KEYS
    assert table["value"].mean() == pytest.approx(compute_mean_f1(dataset, SCORES))
    for source, splits in [("exp", None), (paths[1], None), (paths[1], "splits.json")]:
        with pytest.raises(vsbench.InputError, match="includes training videos"):
            score_f1(source, dataset, splits=splits)
    assert len(score_f1("exp", dataset, protocol="transfer")) == 18


@pytest.mark.parametrize("splits", [None, "splits.json"])
def test_numbered_files_of_all_videos_are_not_assumed_to_be_epochs(dataset, splits):
    write_splits_with_all_videos(dataset, "exp/mine_{}.json")
    with pytest.raises(vsbench.InputError, match="may be folds or epochs"):
        score_f1("exp", dataset, splits=splits)


@pytest.mark.parametrize("output_format", ["json", "csv"])
def test_the_export_of_a_run_without_folds_is_scored_again(dataset, output_format):
    score_f1(SCORES, dataset, save="whole")
    path = Path(f"export.{output_format}")
    path.write_text(format_predictions(vsbench.export_run("whole"), output_format))
    assert score_f1(path, dataset)["value"].mean() == pytest.approx(
        compute_mean_f1(dataset, SCORES)
    )


def build_records(name_key, score_key, **fields):
    return [{name_key: key, score_key: scores, **fields} for key, scores in SCORES.items()]


METADATA = {"step": 1, "note": "a", "betas": [0.9, 0.99], "config": {"sizes": [8, 4], "head": {}}}
LAYOUTS = {
    "labels under score": lambda: write_json(
        "p.json", {key: {"score": [0.5] * 40, "pred_score": SCORES[key]} for key in KEYS}
    ),
    "flat metadata": lambda: write_json("p.json", METADATA | SCORES),
    "nested metadata": lambda: write_json(
        "p.json",
        METADATA | {"f1": dict.fromkeys(KEYS, 0.5), "mine": {"count": 6, "predictions": SCORES}},
    ),
    "records": lambda: write_json(
        "p.json", METADATA | {"results": build_records("video_id", "scores")}
    ),
    "json lines": lambda: write_lines(
        "p.jsonl", build_records("vid", "pred_saliency_scores", pred_relevant_windows=[[0, 2, 1]])
    ),
    "json lines of one key": lambda: write_lines("p.jsonl", [{key: SCORES[key]} for key in KEYS]),
    "lists": lambda: write_per_video("{key}.json", lambda _, scores: scores),
    "objects": lambda: write_per_video(
        "{key}.json", lambda _, scores: {"name": "model", "scores": scores}
    ),
    "video directories": lambda: write_per_video("{key}/scores.json", lambda _, scores: scores),
    "mappings": lambda: write_per_video("pred_{key}.json", lambda key, scores: {key: scores}),
    "numbered records": lambda: write_per_video(
        "{index}.json", lambda key, scores: {"video": key, "scores": scores}
    ),
    "file arguments": lambda: [write_json(f"{key}.json", SCORES[key]) for key in KEYS],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_one_fold_of_all_videos(dataset, layout):
    table = score_f1(LAYOUTS[layout](), dataset)
    assert table["video"].tolist() == KEYS
    assert table["fold"].nunique() == 1
    assert table["value"].mean() == pytest.approx(compute_mean_f1(dataset, SCORES))


def test_files_of_one_video_keep_their_folds_and_epochs(dataset):
    for fold, keys in enumerate(TEST_KEYS):
        for key in keys:
            for epoch in (1, 2):
                write_json(f"exp/split{fold}/{key}_{epoch}.json", generate_scores([key], epoch))
    table = score_f1("exp", dataset)
    assert table.groupby("fold")["video"].agg(list).tolist() == TEST_KEYS
    assert table["value"].mean() == pytest.approx(compute_mean_f1(dataset, generate_scores(seed=2)))


VECTOR = SCORES["video_1"]


@pytest.mark.parametrize(
    ("content", "kind", "pattern"),
    [
        (METADATA | SCORES | {"intro": VECTOR}, "auto", "no video 'intro'"),
        (METADATA | SCORES | {"video_2": None}, "auto", "video_2: score 1 is NaN"),
        ({"video_1": {"score": VECTOR, "output": VECTOR}}, "auto", "score and output could each"),
        ({"video_1": {"pred": VECTOR}, "video_2": {"score": VECTOR}}, "auto", "Use one key"),
        (build_records("vid", "scores") * 2, "auto", "record 7: video_1 is given twice"),
        ({"video_1": [[4.0, 7.0]]}, "auto", "time spans.*--kind spans.*--kind frames"),
        ({"video_1": {"spans": [{"start": 4, "end": 7}]}}, "auto", "time spans.*--kind spans"),
        ({"video_1": [90, 105, 330]}, "auto", "frame indices, not scores.*--kind frames"),
        ({"video_1": [[90, 150]]}, "spans", "invalid span from 90 to 150.*<= 20"),
        ({"video_1": [[5, 3]]}, "spans", "invalid span from 5 to 3"),
        ({"video_1": [[0, 10]]}, "spans", "over the budget"),
        ({"video_1": VECTOR}, "spans", r"expects a list of \[start, end\]"),
        ({"video_1": VECTOR}, "frames", "expects a list of frame indices"),
        ({"video_1": [3, 900]}, "frames", "index 900 is out of range"),
        ({"video_1": [0, 1] * 20}, "frames", "--kind summaries"),
    ],
)
def test_ambiguous_or_invalid_content_raises_with_the_cause(dataset, content, kind, pattern):
    with pytest.raises(vsbench.InputError, match=pattern):
        score_f1(write_json("p.json", content), dataset, kind=kind)


def test_a_file_named_after_an_unknown_video_is_reported(dataset):
    write_json("exp/video_9.json", VECTOR)
    with pytest.raises(vsbench.InputError, match="no video 'video_9'"):
        score_f1(LAYOUTS["lists"](), dataset)


def test_a_truncated_json_line_is_reported(dataset):
    path = Path(LAYOUTS["json lines"]())
    path.write_text(path.read_text()[:-20])
    with pytest.raises(vsbench.InputError, match="line 6 is not valid JSON"):
        score_f1(path, dataset)


FRAMES = [*range(45), *range(330, 360)]


@pytest.mark.parametrize(
    ("kind", "summary"),
    [
        ("spans", [[0, 1], [0.5, 1.5], [11, 12]]),
        ("spans", {"segments": [{"start": "0:00", "end": "0:01.5"}, {"start": 11, "end": 12}]}),
        ("frames", FRAMES),
        ("frames", [[0, 44], [330, 359]]),
        ("frames", [345, 0, 15, 30, 330]),
    ],
)
def test_spans_and_indices_select_their_frames(dataset, kind, summary):
    table = score_f1(write_json("p.json", {"video_1": summary, "video_2": []}), dataset, kind=kind)
    expected = compute_summary_f1(dataset["video_1"], FRAMES)
    assert table["value"].tolist() == pytest.approx([expected, 0])


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("spans", "video,start,end\nvideo_1,0,1.5\nvideo_1,11,12"),
        ("spans", "Video;Start (s);End (s)\nvideo_1;0;1,5\nvideo_1;11;12"),
        ("spans", "video,start_time,end_time\nvideo_1,0:00,0:01.5\nvideo_1,0:11,0:12"),
        ("frames", "video,start_frame,end_frame\nvideo_1,0,44\nvideo_1,330,359"),
        ("frames", "video,frame\n" + "".join(f"video_1,{frame}\n" for frame in FRAMES)),
    ],
    ids=["seconds", "decimal commas", "timestamps", "frame ranges", "frame indices"],
)
def test_the_rows_of_a_csv_file_select_their_frames(dataset, kind, text):
    Path("p.csv").write_text(text)
    expected = compute_summary_f1(dataset["video_1"], FRAMES)
    assert score_f1("p.csv", dataset, kind=kind)["value"].tolist() == pytest.approx([expected])
    with pytest.raises(vsbench.InputError, match="--kind spans or --kind frames"):
        score_f1("p.csv", dataset)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("video,start\nvideo_1,1", "header row `video,start,end`"),
        ("video,start,end\nvideo_1,1,", "line 2: the end is empty"),
    ],
)
def test_an_incomplete_csv_file_of_spans_raises_with_the_cause(dataset, text, pattern):
    Path("p.csv").write_text(text)
    with pytest.raises(vsbench.InputError, match=pattern):
        score_f1("p.csv", dataset, kind="spans")


def test_quoted_numbers_are_scores(dataset):
    records = [{"video": key, "scores": list(map(str, values))} for key, values in SCORES.items()]
    table = score_f1(write_lines("p.jsonl", records), dataset)
    assert table["value"].mean() == pytest.approx(compute_mean_f1(dataset, SCORES))


@pytest.mark.parametrize("scores", [str(VECTOR), ["high", "low"]], ids=["one string", "words"])
def test_scores_that_are_text_raise_with_the_cause(dataset, scores):
    records = [{"video": "video_1", "scores": scores}]
    for path in (write_lines("p.jsonl", records), write_json("p.json", records)):
        with pytest.raises(vsbench.InputError, match="1: scores holds the string"):
            score_f1(path, dataset)


def test_spans_need_the_frame_rate():
    dataset = vsbench.load_dataset("mine", write_standard_file("mine.h5"))
    for kind in ("auto", "spans"):
        with pytest.raises(vsbench.InputError, match="has no fps"):
            score_f1({"video_1": [[4, 7]]}, dataset, kind=kind)


def test_run_directories_are_seeds_only_if_they_repeat_videos(dataset):
    for fold, keys in enumerate(TEST_KEYS):
        write_json(f"folds/run{fold}/mine_0.json", generate_scores(keys))
        for run in (1, 2):
            write_json(f"exp/run{run}/split{fold}/mine_0.json", generate_scores(keys, run))
    assert score_f1("exp", dataset).groupby("seed")["value"].mean().to_dict() == pytest.approx(
        {run: compute_mean_f1(dataset, generate_scores(seed=run)) for run in (1, 2)}
    )
    assert score_f1("folds", dataset)[["seed", "fold"]].nunique().tolist() == [1, 3]


@pytest.mark.parametrize("numbers", [(0, 1), (0, 2)])
def test_an_experiment_without_one_split_is_saved_as_incomplete(cli, dataset, numbers):
    for fold in numbers:
        write_json(f"exp/split{fold}/mine_0.json", generate_scores(TEST_KEYS[fold]))
    Path("exp/split2").mkdir(exist_ok=True)
    assert "only 2 of 3 folds" in cli("score", "exp", *DATASET_OPTION, "--save", "part").out
    assert "only 2 of 3 folds" in cli("table", "--method", "part").out


@pytest.mark.parametrize("select", [[], ["--select", "last"]])
def test_a_split_file_that_leaks_is_not_saved(get_cli_error, select):
    copy_videos(write_standard_file("a.h5"), "mine.h5", {key: key for key in KEYS})
    copy_videos("a.h5", "mine.h5", {"copy": "video_1"})
    write_json("splits.json", [{"train_keys": [*KEYS[2:], "copy"], "test_keys": KEYS[:2]}])
    options = [*DATASET_OPTION, "--splits", "splits.json", *select]
    write_json("p.json", generate_scores(KEYS[:2]))
    assert get_cli_error("score", "p.json", *options, "--save", "a") == get_cli_error(
        "folds", *options
    )
    assert not Path("results").exists()


@pytest.mark.parametrize("has_stated_f1", [False, True])
def test_a_summary_that_does_not_follow_from_the_scores_is_reported(cli, dataset, has_stated_f1):
    for frames in (range(90), range(510, 600)):  # the scores select the last three shots
        summary_f1 = compute_summary_f1(dataset["video_1"], frames)
        with h5py.File("result.h5", "w") as file:
            file["video_1/score"] = np.linspace(0, 1, 40)
            file["video_1/machine_summary"] = np.isin(np.arange(600), frames).astype(float)
            if has_stated_f1:
                file["video_1/fm"] = summary_f1 / 100
        notes = cli("score", "result.h5", *DATASET_OPTION, "--format", "csv").err
        is_mismatch = frames[0] == 0
        assert (f"summaries instead: F1 {summary_f1:.2f}" in notes) == is_mismatch
        assert ("--kind summaries gives the file's" in notes) == (is_mismatch and has_stated_f1)
