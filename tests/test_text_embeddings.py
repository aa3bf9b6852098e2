"""Embedding titles and captions in `data build`, and the `title-match` baseline."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import generated
import vsbench
from conftest import require
from test_video import decode_video
from tiny_models import save_model
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.inference.raw_video import read_raw_video
from vsbench.options.video_commands import SummarizeOptions
from vsbench_baselines.title_match import TitleMatch, load_encoder

CAPTIONS = ["a cat", "a dog jumps", "a cat"]


@pytest.fixture
def text_files():
    generated.write_video_file("a.mp4", seconds=4)
    Path("titles.json").write_text(json.dumps({"a": "dog\0"}))
    Path("captions.json").write_text(json.dumps({"a": CAPTIONS}))
    load_encoder.cache_clear()


def load_video(path):
    return vsbench.load_dataset("mine", path)["video_1"].video


def predict(video, **config):
    return TitleMatch(TitleMatch.Config(**config)).predict(video)


def make_video(title, captions):
    steps = np.arange(len(captions))
    shots, inputs = np.array([[0, steps[-1]]]), {"captions": captions}
    return vsbench.Video("mine", "v", len(steps), steps, shots, inputs=inputs, title=title)


@pytest.mark.usefixtures("text_files")
@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_a_joint_model_embeds_text_in_the_space_of_its_features(cli, kind):
    network, processor, tokenizer = save_model(kind)
    images = [image for _, image in decode_video("a.mp4")[0][::15]]
    tokens = tokenizer(["dog", *CAPTIONS], padding="max_length", max_length=8, return_tensors="pt")
    output = network(**tokens, **processor(images, return_tensors="pt"))
    expected_scores = (1 + output.image_embeds @ output.text_embeds[0]).numpy() / 2

    options = ["--backbone", f"hf:{kind}", "--precision", "fp32", "--titles", "titles.json"]
    cli("data", "build", "a.mp4", *options, "--output", "a.h5")
    assert predict(load_video("a.h5")) == pytest.approx(expected_scores, abs=1e-5)
    keywords = {"backbone": f"hf:{kind}", "precision": "fp32", "title": "dog", "every": 15}
    deployment = resolve_deployment("title-match", SummarizeOptions.from_keywords(keywords))
    scores = deployment.predict(read_raw_video(Path("a.mp4"), deployment).method_input)
    assert scores == pytest.approx(expected_scores, abs=1e-5)

    cli("data", "build", "--like", "a.h5", "--captions", "captions.json", "--output", "b.h5")
    video = load_video("b.h5")
    assert (video.title, video.inputs["captions"]) == ("dog", tuple(CAPTIONS))
    assert np.array_equal(video.features, load_video("a.h5").features)
    actual = np.vstack([video.inputs["text"], video.inputs["caption_embeddings"]])
    assert actual == pytest.approx(output.text_embeds.numpy(), abs=1e-5)

    save_model(kind, seed=1)
    load_encoder.cache_clear()
    with pytest.raises(vsbench.InputError, match="not those of revision"):
        predict(load_video("a.h5"))


@pytest.mark.usefixtures("text_files")
def test_a_sentence_model_embeds_timed_captions_and_the_name_as_title(cli, get_cli_error):
    save_model("vit")
    network, tokenizer = save_model("bert")
    Path("a.srt").write_text("1\n00:00:01,600 --> 00:00:02,000\na dog jumps\n")
    build = ["data", "build", "a.mp4", "--backbone", "hf:vit", "--output", "a.h5"]
    assert "Cannot load" in get_cli_error(*build, "--text-model", "hf:vit")
    build += ["--text-model", "hf:bert"]
    Path("short.json").write_text(json.dumps({"a": CAPTIONS[:2]}))
    assert "has 2 strings" in get_cli_error(*build, "--captions", "short.json")
    assert "string as its title" in get_cli_error(*build, "--titles", "captions.json")
    cli(*build, "--captions", "a.srt")

    inputs = load_video("a.h5").inputs
    expected = [
        network(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)
        for text in ("a", "a dog jumps")
    ]
    actual = np.vstack([inputs["text"], inputs["caption_embeddings"].items])
    assert actual == pytest.approx(normalize(torch.cat(expected)).numpy(), abs=1e-5)
    assert inputs["captions"].resample_to_steps() == ("", "a dog jumps", "")
    scores = predict(load_video("a.h5"), model="hf:bert")
    assert scores == pytest.approx([0.5, (1 + actual[0] @ actual[1]) / 2, 0.5], abs=1e-5)


def test_minilm_gives_the_embeddings_of_the_test_data(data):
    try:
        encoder = vsbench.TextEncoder()
    except vsbench.InputError as error:
        require(False, str(error))
    captions = json.loads((data / "summe_captions.json").read_text())["video_12"][:12]
    with h5py.File(data / "summe_captions.h5") as file:
        expected = file["video_12/features"][:12].astype(float)  # of five significant bits
    assert encoder.embed(captions) == pytest.approx(expected, rel=0.04, abs=1e-5)


def test_standard_videos_have_their_titles_without_the_original_file(cli, data):
    with h5py.File(data / "tvsum_clips.h5") as source, h5py.File("one.h5", "w") as copy:
        source.copy("video_50", copy)
    expected = vsbench.load_dataset("tvsum", data / "tvsum_clips.h5")["video_50"].video.title
    assert vsbench.load_dataset("tvsum", "one.h5")["video_50"].video.title == expected
    save_model("clip")
    cli("data", "build", "--like", "one.h5", "--text-model", "hf:clip", "--output", "text.h5")
    assert vsbench.load_dataset("mine", "text.h5")["video_50"].video.title == expected


def test_word_overlap_is_the_cosine_of_the_sets_of_words():
    video = make_video("Dog show", ("a dog, a DOG", "show dog", "a cat", ""))
    assert predict(video, model="word-overlap").tolist() == [0.75, 1, 0.5, 0.5]


def test_vectors_of_an_unknown_or_another_space_are_rejected():
    save_model("clip")
    save_model("vit")
    load_encoder.cache_clear()
    vectors = np.ones((3, 12), np.float32)
    video = replace(make_video("dog", vectors), inputs={}, read_features=lambda: vectors)
    for backbone in ("", "resnet50", "hf:vit"):
        with pytest.raises(vsbench.InputError, match="cannot compare"):
            predict(replace(video, backbone=backbone))
    with pytest.raises(vsbench.InputError, match="are from resnet50"):
        predict(replace(video, backbone="resnet50"), model="hf:clip")
    with pytest.raises(vsbench.InputError, match=r"gives 12 values.* have 5"):
        predict(make_video("dog", vectors[:, :5]), model="hf:clip")
    [title_vector] = vsbench.TextEncoder("hf:clip").embed(["dog"])
    video = make_video("dog", np.outer([3, -1, 0], title_vector))
    assert predict(video, model="hf:clip") == pytest.approx([1, 0, 0.5], abs=1e-6)


def test_captions_replace_the_features_of_a_run(cli, demo):
    shutil.copy(demo["summe"].path, "labels.h5")
    with h5py.File("labels.h5", "r+") as file:
        file.attrs["synthetic"] = False
        for group in file.values():
            del group["features"]
            group["title"] = "jumps"
    captions = {
        key: [
            "jumps" if score > np.median(example.gtscore) else "road" for score in example.gtscore
        ]
        for key, example in demo["summe"].items()
    }
    Path("captions.json").write_text(json.dumps(captions))
    run = ["run", "--method", "title-match", "--set", "model=word-overlap", "--format", "csv"]
    assert "needs features" in cli(*run, "--dataset", "mine=labels.h5", code=2).err
    table = cli(*run, "--dataset", "mine=labels.h5,captions=captions.json").table
    row = table.query("method == 'title-match' and metric == 'kendall'").iloc[0]
    assert (row["features"], row["inputs"]) == ("", "captions")
    assert row["value"] > 0.6
