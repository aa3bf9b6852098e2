"""Hugging Face backbones, `--image-size`, and the settings that `summarize` reads back."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

import generated
import vsbench
from conftest import require
from test_video import decode_video
from tiny_models import save_model
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.inference.raw_video import read_raw_video
from vsbench.options.video_commands import SummarizeOptions
from vsbench.video.hf_models import HfModel

LABELS = "video,annotator,start_frame,end_frame\na,x,0,9"


@pytest.fixture
def images():
    """The images of the steps of `a.mp4`, which this fixture writes."""
    generated.write_video_file("a.mp4", seconds=2)
    return [image for _, image in decode_video("a.mp4")[0][::15]]


def build_features(backbone, source="a.mp4", **options):
    vsbench.build_dataset(source, "a.h5", backbone=backbone, precision="fp32", **options)
    [example] = vsbench.load_dataset("mine", "a.h5").values()
    return example.video.features


def test_dinov2_features_equal_those_of_its_pipeline(data):
    name, source = "facebook/dinov2-small", data / "videos/Jumps.webm"
    try:
        pipeline = transformers.pipeline("image-feature-extraction", name, device="cpu")
    except OSError as error:
        require(False, str(error))
    actual = build_features(f"hf:{name}", source, every=500)
    with av.open(source) as file:
        frames = [frame.to_image() for i, frame in enumerate(file.decode(video=0)) if i % 500 == 0]
    expected = normalize(torch.tensor(pipeline(frames, pool=True))[:, 0])
    assert actual == pytest.approx(expected.numpy(), abs=1e-4)
    dataset = vsbench.load_dataset("mine", "a.h5")
    assert dataset.feature_name == f"hf:{name}"
    assert len(dataset.extractor["revision"]) == 40


@pytest.mark.parametrize(
    ("kind", "image_size", "sizes"),
    [
        ("clip", None, {}),
        ("clip", 48, {"size": {"shortest_edge": 60}, "crop_size": {"height": 48, "width": 48}}),
        ("siglip", None, {}),
        ("siglip", 16, {"size": {"height": 16, "width": 16}}),
    ],
)
def test_features_of_a_joint_model_are_its_image_embeddings(images, kind, image_size, sizes):
    network, processor, _ = save_model(kind)
    inputs = processor(images, return_tensors="pt", **sizes)
    output = network(torch.tensor([[2, 3]]), **inputs, interpolate_pos_encoding=bool(sizes))
    actual = build_features(f"hf:{kind}", image_size=image_size)
    assert actual == pytest.approx(output.image_embeds.numpy(), abs=1e-5)


def test_a_classifier_gives_its_class_token_and_not_a_random_pooler(images):
    network, processor = save_model("vit")
    tokens = network.vit(**processor(images, return_tensors="pt")).last_hidden_state
    assert build_features("hf:vit") == pytest.approx(normalize(tokens[:, 0]).numpy(), abs=1e-5)


def test_a_masked_autoencoder_gives_the_mean_of_all_tokens(images):
    network, processor = save_model("mae")
    network.config.mask_ratio = 0.0
    tokens = network(**processor(images, return_tensors="pt")).last_hidden_state
    assert tokens.shape[1] == 17
    assert build_features("hf:mae") == pytest.approx(normalize(tokens.mean(1)).numpy(), abs=1e-5)


def test_a_timm_transformer_is_resampled_as_timm_does_it():
    save_file(timm.create_model("test_vit").state_dict(), "vit.safetensors")
    options = {"img_size": 64, "pretrained_cfg_overlay": {"file": "vit.safetensors"}}
    network = timm.create_model("test_vit", pretrained=True, num_classes=0, **options).eval()
    generated.write_video_file("a.mp4", seconds=1, size=(64, 64))
    pixels = torch.from_numpy(decode_video("a.mp4")[0][0][1]).permute(2, 0, 1)[None]
    expected = normalize(network(pixels / 127.5 - 1)).detach().numpy()
    actual = build_features("test_vit", backbone_weights="vit.safetensors", image_size=64)
    assert actual == pytest.approx(expected, abs=1e-5)


def test_code_and_kernels_that_a_config_names_are_not_loaded(get_cli_error, images):
    save_model("vit")
    config_path = Path("vit/config.json")
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {"attn_implementation": "eager"}))
    network, _ = HfModel.parse("hf:vit").load_network()
    assert network.config._attn_implementation == "sdpa"

    Path("vit/custom.py").write_text("open('imported', 'w').close()")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    config_path.write_text(json.dumps(config | {"model_type": "custom", "auto_map": auto_map}))
    build = ["data", "build", "a.mp4", "--output", "a.h5", "--backbone", "hf:vit"]
    assert "code from its repository" in get_cli_error(*build)
    assert not Path("imported").exists()


def test_an_unusable_backbone_is_rejected_with_its_cause(get_cli_error, images):
    save_model("vit")
    save_model("bert")
    build = ["data", "build", "a.mp4", "--output", "a.h5", "--backbone"]
    assert "hf:ORG/MODEL" in get_cli_error(*build, "facebook/dinov2-small")
    assert "not a directory" in get_cli_error(*build, "hf:./missing")
    assert "image processor" in get_cli_error(*build, "hf:bert")
    assert "hf:DIRECTORY" in get_cli_error(*build, "hf:vit", "--backbone-weights", "a.mp4")
    assert "at --image-size 4" in get_cli_error(*build, "hf:vit", "--image-size", 4)
    assert "limit of 2,048" in get_cli_error(*build, "hf:vit", "--image-size", 22400)
    weights = load_file("vit/model.safetensors")
    del weights["vit.layernorm.bias"]
    save_file(weights, "vit/model.safetensors")
    assert "lack layernorm.bias" in get_cli_error(*build, "hf:vit")
    assert not list(Path().glob("a.h5*"))


def read_summarize_features(**options):
    options = SummarizeOptions.from_keywords({"every": 15, "precision": "fp32", **options})
    return read_raw_video(Path("a.mp4"), resolve_deployment("ridge", options)).video.features


def test_summarize_extracts_the_features_that_the_weights_were_trained_on(images):
    save_model("clip")
    Path("labels.csv").write_text(LABELS)
    expected = build_features("hf:clip", image_size=48, labels="labels.csv")
    deployment = resolve_deployment("ridge", SummarizeOptions.from_keywords({"datasets": "m=a.h5"}))
    deployment.predict(vsbench.load_dataset("mine", "a.h5")["video_1"].video)
    weights = deployment.weights_path
    assert np.array_equal(read_summarize_features(weights=weights), expected)
    with pytest.raises(vsbench.InputError, match="images of 48 pixels, not of 32"):
        read_summarize_features(weights=weights, image_size=32)

    Path("clip").rename("moved")
    assert np.array_equal(read_summarize_features(weights=weights, backbone="hf:moved"), expected)
    save_model("clip", seed=1)
    with pytest.raises(vsbench.InputError, match="other weights"):
        read_summarize_features(weights=weights)


def test_summarize_loads_the_recorded_revision(images, monkeypatch):
    """The Hub is replaced by a cache directory with two commits of one model."""
    from huggingface_hub import constants

    repository, commits = Path("hub/models--org--clip").absolute(), ["a" * 40, "b" * 40]
    for seed, commit in enumerate(commits):
        save_model("clip", repository / "snapshots" / commit, seed)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commits[0])
    expected = build_features("hf:org/clip")
    (repository / "refs/main").write_text(commits[1])
    assert np.array_equal(read_summarize_features(datasets="mine=a.h5"), expected)
    with pytest.raises(vsbench.InputError, match=f"revision {commits[0]}"):
        read_summarize_features(datasets="mine=a.h5", backbone="hf:org/clip@main")


def test_datasets_of_one_run_need_the_same_image_size(images):
    save_model("vit")
    for name, image_size in {"default": None, "same": 32, "small": 16}.items():
        vsbench.build_dataset("a.mp4", f"{name}.h5", backbone="hf:vit", image_size=image_size)
    read_summarize_features(datasets=["a=default.h5", "b=same.h5"], image_size=32)
    with pytest.raises(vsbench.InputError, match=r"same kind of features.*vit at 16 px"):
        read_summarize_features(datasets=["a=default.h5", "b=small.h5"])
