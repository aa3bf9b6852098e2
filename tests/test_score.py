import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import vsbench
from conftest import get_values
from generated import write_standard_file
from vsbench.core import limits

SCORES = {
    f"video_{n}": (np.random.default_rng(n).integers(1, 999, 40) / 1000).tolist() for n in (1, 2, 3)
}
ROWS = [
    (video, step, score) for video, scores in SCORES.items() for step, score in enumerate(scores)
]
PLAIN_CSV = "video,step,score\n" + "".join(f"{v},{s},{x}\n" for v, s, x in ROWS)


@pytest.fixture
def dataset():
    return vsbench.load_dataset("mine", write_standard_file("mine.h5"))


@pytest.fixture
def score_videos(dataset):
    return lambda source, **options: get_values(
        vsbench.score(source, dataset, **options), "video", "metric"
    ).to_dict()


def write_file(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def test_every_container_gives_the_same_scores(score_videos):
    Path("npy").mkdir()
    with h5py.File("result.h5", "w") as file:
        for video, scores in SCORES.items():
            np.save(f"npy/{video}.npy", np.array(scores)[:, None])
            file[f"{video}/score"] = scores
    np.savez("p.npz", **SCORES)
    tensors = {
        video: torch.tensor([scores], requires_grad=True) for video, scores in SCORES.items()
    }
    per_frame = {
        video: np.repeat(scores, 15)[: -number or None]
        for number, (video, scores) in enumerate(SCORES.items())
    }
    files = [
        "npy",
        "result.h5",
        "p.npz",
        write_file("p.json", json.dumps(SCORES)),
        write_file("p.csv", PLAIN_CSV),
    ]
    for source in [*files, tensors, per_frame]:
        assert score_videos(source) == score_videos(SCORES)


CSV_VARIANTS = {
    "bom and crlf": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "semicolons and decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "video,step,score\n"
    + "".join(f'{v},{s},"{x}"\n' for v, s, x in ROWS).replace(".", ","),
    "letter case": PLAIN_CSV.replace("video,step,score", "Video ID, STEP ,Score"),
    "blank rows": PLAIN_CSV.replace("\n", "\n,,\n\n"),
    "title row": "My scores, January\n\n" + PLAIN_CSV,
    "excel's separator line": "sep=;\n" + PLAIN_CSV.replace(",", ";"),
    "tabs and a trailing column": PLAIN_CSV.replace(",", "\t").replace("\n", "\t\n"),
    "sorted by score": "score,video,step\n"
    + "".join(f"{x},{v},{s + 1}\n" for v, s, x in sorted(ROWS, key=lambda r: r[2])),
    "frames of the picks": "video,frame,score\n"
    + "".join(f"{v},{15 * s},{x}\n" for v, s, x in ROWS),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_the_same_scores(score_videos, variant):
    assert score_videos(write_file("p.csv", CSV_VARIANTS[variant])) == score_videos(SCORES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_with_a_bom_and_crlf_gives_the_same_scores(score_videos, encoding):
    content = json.dumps(SCORES, indent=1).replace("\n", "\r\n").encode(encoding)
    assert score_videos(write_file("p.json", content)) == score_videos(SCORES)


@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("p.csv", PLAIN_CSV.replace(".", ","), "decimal commas"),
        ("p.csv", PLAIN_CSV.replace(",", ";").replace(".", ",", 1), "line 2.*one decimal mark"),
        ("p.csv", 'video,score\nvideo_1,"1,234"\n', "thousands separator"),
        ("p.csv", PLAIN_CSV + "video_1,3,0.5\n", "step 3 of video_1 is given twice"),
        ("p.csv", PLAIN_CSV.replace("video_1,39,", "video_1,77,"), "skip some steps"),
        ("p.csv", PLAIN_CSV.replace("score", "score,value"), "could each be the score"),
        ("p.csv", PLAIN_CSV.partition("\n")[2], "no header row"),
        ("p.csv", PLAIN_CSV.encode("utf-16"), "not UTF-8"),
        ("p.csv", "", "is empty"),
        ("p.json", '{"video_1": [0.1], "video_1": [0.2]}', "'video_1' is given twice"),
        ("p.json", '{"video_1": [0.1,', "not valid JSON.*line 1"),
        ("p.json", "[[0.1]]", "expected an object"),
        ("p.json", '{"video_1": [0.1, NaN]}', "video_1: score 2 is NaN"),
        ("p.json", '{"video_2": [0.1, 0.2]}', "video_2: wrong length.*Expected 40.*or 600"),
        ("p.json", '{"video_9": [0.1]}', "no video 'video_9'.*video_1"),
        (
            "p.json",
            json.dumps({"video_1": [-1] * 40}),
            r"video_1: negative.*--normalize sigmoid\|minmax",
        ),
        ("p.json", json.dumps({"video_1": [1] * 600}), "video_1: the summary is over the budget"),
        ("p.npz", "not an archive", "cannot be read"),
        ("p.h5", "<html>", "not a readable HDF5 file"),
    ],
)
def test_invalid_predictions_raise_with_the_cause(dataset, name, content, pattern):
    with pytest.raises(vsbench.InputError, match=pattern):
        vsbench.score(write_file(name, content), dataset)


class PicklePayload:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(dataset):
    np.savez("p.npz", video_1=np.array([PicklePayload()]))
    np.save("video_1.npy", np.array([PicklePayload()]))
    for file in ("p.npz", "video_1.npy", write_file("p.pkl", pickle.dumps(PicklePayload()))):
        with pytest.raises(vsbench.InputError, match="never opened"):
            vsbench.score(file, dataset)
    assert not Path("unpickled").exists()


def test_files_past_the_limit_are_refused_unread(dataset, monkeypatch):
    with Path("huge.json").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    monkeypatch.setattr("vsbench.predictions.prediction_formats.MAX_FILE_BYTES", 1000)
    with zipfile.ZipFile("packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("video_1.npy", bytes(2000))
    for file in ("huge.json", "packed.npz"):
        with pytest.raises(vsbench.InputError, match="past the limit"):
            vsbench.score(file, dataset)


def test_logits_are_normalized_on_request(score_videos):
    logits = {
        video: np.log(np.divide(scores, np.subtract(1, scores))) for video, scores in SCORES.items()
    }
    options = {"convention": "pgl-sum", "metrics": ["f1", "kendall"]}
    assert score_videos(logits, normalize="sigmoid", **options) == pytest.approx(
        score_videos(SCORES, **options)
    )
    scaled = {video: (scores - scores.min()) / np.ptp(scores) for video, scores in logits.items()}
    assert score_videos(logits, normalize="minmax", **options) == pytest.approx(
        score_videos(scaled, **options)
    )


def test_a_constant_prediction_counts_as_zero_and_is_flagged(dataset):
    table = vsbench.means(
        vsbench.score(SCORES | {"video_2": [0.3] * 40}, dataset, metrics="kendall")
    )
    other_scores = vsbench.score(SCORES, dataset, metrics="kendall").query("video != 'video_2'")
    assert table["value"].item() == pytest.approx(other_scores["value"].sum() / 3)
    assert "constant on 1 of 3 videos" in table["notes"].item()


@pytest.mark.parametrize("name", ["summe", "tvsum"])
def test_finished_summaries_score_as_their_authors_scored_them(data, real, name):
    path = data / f"predictions/{name}_split0_result.h5"
    with h5py.File(path) as file:
        expected = {key: 100 * file[key]["fm"][()] for key in file}
    table = vsbench.score(path, real[name], kind="summaries")
    assert get_values(table.query("metric == 'f1'"), "video").to_dict() == pytest.approx(
        expected, abs=1e-4
    )
    assert "kendall" not in set(table["metric"])


def test_finished_summaries_need_reference_summaries(get_cli_error):
    with h5py.File("mine.h5", "w") as file:
        file["video_1/gtscore"] = np.linspace(0, 1, 40)
    Path("p.json").write_text(json.dumps({"video_1": [1] * 4 + [0] * 36}))
    assert "mine has no reference summaries" in get_cli_error(
        "score", "p.json", "--dataset", "mine=mine.h5", "--kind", "summaries", "--save", "ours"
    )
    assert not Path("results").exists()


def test_videos_resolve_by_name_or_youtube_id(real):
    for name, alias, key in [
        ("summe", "fire_domino.mp4", "video_11"),
        ("tvsum", "AwmHb44_ouw", "video_1"),
    ]:
        table = vsbench.score({alias: real[name][key].gtscore}, real[name], metrics="f1")
        assert table["video"].tolist() == [key]


def test_a_split_file_averages_by_its_folds(cli, data):
    expected = pd.read_csv(data / "expected/summe_scores.csv", index_col="video")["f1_pglsum"]
    folds = json.loads((data / "splits/vasnet_summe_splits.json").read_text())
    options = [
        "--dataset",
        f"summe={data / 'summe_labels.h5'}",
        "--data",
        data,
        "--splits",
        "vasnet",
    ]
    actual = get_values(
        cli("score", data / "predictions/summe_scores.json", *options, "--format", "csv").table,
        "metric",
    )
    assert actual["f1"] == pytest.approx(
        np.mean([expected[f["test_keys"]].mean() for f in folds]), abs=1e-4
    )


def test_performance_over_random_is_a_ratio_of_means(dataset):
    predictions = {key: dataset[key].gtscore for key in dataset}
    actual = get_values(vsbench.means(vsbench.score(predictions, dataset)), "metric")
    random_scores = vsbench.references(dataset, tries=1).query(
        "method == 'random-per-frame' and metric == 'f1'"
    )
    assert actual["por"] == pytest.approx(100 * actual["f1"] / random_scores["value"].mean())


def test_the_command_says_how_many_videos_and_loads_no_torch(dataset):
    write_file("p.json", json.dumps(SCORES))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "vsbench",
        "score",
        "p.json",
        "--dataset",
        "mine=mine.h5",
    ]
    process = subprocess.run(
        [*command, "--format", "json", "--per-video"], capture_output=True, text=True, check=True
    )
    assert "3 of 6 videos have predictions" in process.stderr
    assert {row["video"] for row in json.loads(process.stdout)} == set(SCORES)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "numba" in loaded
    assert not loaded & {"torch", "matplotlib"}


def test_the_dataset_is_detected_from_prediction_lengths(cli, demo):
    write_file(
        "p.json",
        json.dumps({key: example.gtscore.tolist() for key, example in demo["summe"].items()}),
    )
    assert set(cli("score", "p.json", "--demo", "--format", "csv").table["dataset"]) == {"summe"}
