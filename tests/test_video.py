import json
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision import models, transforms

import generated
import vsbench
from conftest import require_pretrained_weights
from vsbench.video.decode import (
    FrameSampler,
    Sampling,
    convert_to_upright_rgb,
    get_upright_size,
    read_orientation,
)
from vsbench.video.extract import FeatureExtractor
from vsbench.video.labels import attach_labels, read_labels
from vsbench.video.summary_writer import write_summary

VARIABLE_FRAME_TIMES = np.concatenate([np.arange(0, 4, 0.05), np.arange(4, 8, 0.25)])
VIDEO_FORMATS = {
    'l\'été "one".mp4': {"sound": "aac"},
    "-silent.mov": {},
    "a.webm": {"codec": "libvpx-vp9", "sound": "libopus"},
    "odd.mkv": {"size": (65, 47), "sound": "flac"},
    "a.avi": {"codec": "mpeg4", "sound": "pcm_s16le"},
    "variable.mp4": {"times": VARIABLE_FRAME_TIMES, "sound": "aac"},
    "phone.mp4": {"rotation": 90, "sound": "aac"},
}


@pytest.fixture(scope="module")
def backbone_options(tmp_path_factory):
    """The options for a very small backbone, with random weights from a file."""
    file = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return ["--backbone", "test_resnet", "--backbone-weights", file]


def decode_video(path):
    """Return the (time, image) of each frame, the duration in seconds, and the audio samples."""
    with av.open(str(Path(path).absolute())) as file:
        stream = file.streams.video[0]
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(stream)]
        seconds = float(stream.duration * stream.time_base)
    with av.open(str(Path(path).absolute())) as file:
        audio = (
            [frame.to_ndarray()[0] for frame in file.decode(audio=0)]
            if file.streams.audio
            else None
        )
    return frames, seconds, audio and np.concatenate(audio)


@pytest.mark.parametrize("name", VIDEO_FORMATS)
def test_a_summary_has_the_selected_frames_with_synchronized_audio(name):
    source = generated.write_video_file(Path(name).absolute(), **VIDEO_FORMATS[name])
    sampler = FrameSampler(source, Sampling(rate=2))
    assert len(list(sampler.iter_sampled_frames(lambda fraction: None))) == 16
    times = np.array(sampler.times)
    edges = (times - times[0]).searchsorted(np.array([[1, 2], [5, 7]]) - 0.01)
    write_summary(source, Path("out.mp4"), edges - [0, 1], times, {0}, lambda fraction: None)

    frames, seconds, audio = decode_video("out.mp4")
    assert seconds == pytest.approx(3, abs=0.02)
    assert (audio is None) == ("sound" not in VIDEO_FORMATS[name])
    assert audio is None or len(audio) / 48000 == pytest.approx(seconds, abs=0.1)
    for index, second in enumerate([1, 5, 6]):
        image = next(image for time, image in frames if time >= index + 0.45)
        assert image[-5, 5].mean() == pytest.approx(generated.get_grey_level(second), abs=6)
        red = image[2, 5] if name == "phone.mp4" else image[-5, -2]
        assert red[0] > 200 > 4 * red[1]
        for start in (index + 0.05, index + 0.85) if audio is not None else ():
            window = audio[int(start * 48000) :][:4800]
            assert 10 * np.abs(np.fft.rfft(window)).argmax() == 300 + 100 * second


def convert_to_bt709(rgb):
    """Return limited-range Y, Cb and Cr, by the standard's formulas."""
    red, _, blue = rgb
    luma = np.dot([0.2126, 0.7152, 0.0722], rgb)
    return [16 + 219 * luma, 128 + 224 * (blue - luma) / 1.8556, 128 + 224 * (red - luma) / 1.5748]


@pytest.mark.parametrize("rotation", [0, 180])
def test_a_summary_is_converted_to_bt709_and_tagged(rotation):
    source = generated.write_video_file(Path("a.mp4"), seconds=1, rotation=rotation)
    times = np.arange(11) / 10
    write_summary(source, Path("out.mp4"), np.array([[0, 9]]), times, {0}, lambda fraction: None)
    with av.open("out.mp4") as file:
        frame = next(file.decode(video=0))
    tags = frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range
    assert tags == (1, 1, 1, 1)  # FFmpeg's numbers for BT.709 and for the limited range
    red_pixel = frame.to_ndarray(format="yuv444p")[:, 24, 4 if rotation else -4]
    assert red_pixel == pytest.approx(convert_to_bt709([1, 0, 0]), abs=3)


def test_the_display_rotation_is_applied():
    [frame, *_] = FrameSampler(
        generated.write_video_file(Path("a.mp4"), rotation=-90), Sampling()
    ).iter_sampled_frames(lambda fraction: None)
    assert get_upright_size(frame) == (48, 64)
    assert convert_to_upright_rgb(frame, 48, 64)[-2, 5, 0] > 200


def write_single_frame_video(frame, rotation, hflip=False, **codec_attributes):
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "1"})
        sizes = {"width": frame.width, "height": frame.height, "pix_fmt": frame.format.name}
        for name, value in (sizes | codec_attributes).items():
            setattr(stream.codec_context, name, value)
        stream.set_display_rotation(rotation, hflip)
        container.mux([*stream.encode(frame), *stream.encode()])


def summarize_single_frame():
    """Return the frame of the summary of `a.mp4`."""
    shots, times = np.array([[0, 0]]), np.array([0, 0.1])
    write_summary(Path("a.mp4"), Path("out.mp4"), shots, times, (), lambda fraction: None)
    with av.open("out.mp4") as file:
        return next(file.decode(video=0))


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_each_orientation_is_applied_to_features_and_summaries(rotation, hflip):
    pixels = np.kron([[[0], [80]], [[160], [240]]], np.ones((16, 32, 3))).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
    write_single_frame_video(frame, rotation, hflip)
    expected = np.rot90(pixels, rotation // 90)[:, :: -1 if hflip else 1]
    [frame] = FrameSampler(Path("a.mp4"), Sampling()).iter_sampled_frames(lambda fraction: None)
    summary_frame = summarize_single_frame()
    assert not any(read_orientation(summary_frame))
    for actual in (
        convert_to_upright_rgb(frame, *get_upright_size(frame)),
        summary_frame.to_ndarray(format="rgb24"),
    ):
        np.testing.assert_allclose(actual.astype(int), expected, atol=10)


@pytest.mark.parametrize(("transfer", "rotation"), [(16, 0), (18, 90)])  # PQ and HLG
def test_the_summary_of_an_hdr_video_keeps_its_colour_tags_and_values(transfer, rotation):
    yuv = [500, 400, 650]
    frame = av.VideoFrame(32, 32, "yuv420p10le")
    for plane, value in zip(frame.planes, yuv, strict=True):
        np.frombuffer(plane, np.uint16)[:] = value
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    write_single_frame_video(frame, rotation, **tags)  # 9 is BT.2020
    summary_frame = summarize_single_frame()
    assert {name: getattr(summary_frame, name) for name in tags} == tags
    assert summary_frame.format.name == "yuv420p10le"
    actual = [int(np.frombuffer(plane, np.uint16)[8]) for plane in summary_frame.planes]
    assert actual == pytest.approx(yuv, abs=4)


def test_other_videos_are_written_if_one_fails_and_a_second_run_resumes(
    cli, get_cli_error, backbone_options, monkeypatch
):
    Path("in").mkdir()
    generated.write_video_file("in/long.mp4")
    generated.write_video_file("in/short.mp4", seconds=0.3)
    Path("in/broken.mp4").write_bytes(b"not a video" * 99)
    build = ["data", "build", "in", *backbone_options, "--output", "set.h5"]
    assert "broken.mp4 cannot be decoded" in cli(*build, code=1).err
    videos = [example.video for example in vsbench.load_dataset("mine", "set.h5").values()]
    assert [(v.name, v.n_frames, v.n_steps) for v in videos] == [("long", 80, 6), ("short", 3, 1)]
    assert np.linalg.norm(videos[0].features, axis=1) == pytest.approx(1, abs=1e-5)
    assert "--force" in get_cli_error(*build)

    generated.write_video_file("in/broken.mp4")
    extract, extracted = FeatureExtractor.extract, []
    monkeypatch.setattr(
        FeatureExtractor,
        "extract",
        lambda *args: extracted.append(args[1].name) or extract(*args),
    )
    cli(*build, "--force")
    assert extracted == ["broken.mp4"]
    assert {path.name for path in Path().iterdir()} == {"in", "set.h5"}


def read_selected_frames(name, text, n_frames=80):
    Path(name).write_text(text)
    video = vsbench.Video(
        "", "v", n_frames, np.arange(0, n_frames, 15), np.array([[0, n_frames - 1]]), name="clip"
    )
    example = attach_labels(video, np.arange(n_frames + 1) / 10, read_labels(Path(name))["clip"])
    return [np.flatnonzero(row).tolist() for row in example.user_summary]


SELECTED_FRAMES = [list(range(10, 25)), list(range(60, 70))]


@pytest.mark.parametrize(
    "text",
    [
        "video,annotator,start,end\nclip,a,10,24\nclip,b,60,69",
        "video,annotator,start,end\nclip.mp4,a,1,2.5\nclip.mp4,b,6,7",
        "Labels\n\nVideo;Annotator;Start (s);End (s)\r\nClip;a;1;2,5\r\n;;;\r\nclip;b;6;7",
        "video,annotator,start,end\nclip,a,0:01,0:02.5\nclip,b,0:00:06,0:00:07",
    ],
)
def test_spans_in_frames_seconds_or_time_codes(text):
    assert read_selected_frames("labels.csv", text) == SELECTED_FRAMES


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,3", "frames or in seconds"), ("5,2.5", "line 2"), ("1.5,30", "past its 80 frames")],
)
def test_invalid_or_ambiguous_spans_are_rejected(row, message):
    with pytest.raises(vsbench.InputError, match=message):
        read_selected_frames("labels.csv", f"video,annotator,start,end\nclip,a,{row}")


def test_labels_may_be_two_frames_off_but_not_three(caplog):
    text = json.dumps(
        {"user_summary": [[int(frame in row) for frame in range(80)] for row in SELECTED_FRAMES]}
    )
    assert (
        read_selected_frames("clip.json", text, 78)
        == read_selected_frames("clip.json", text, 82)
        == SELECTED_FRAMES
    )
    with pytest.raises(vsbench.InputError, match="83 frames and its labels 80"):
        read_selected_frames("clip.json", text, 83)


@pytest.fixture
def built_dataset(cli, backbone_options):
    """A labelled dataset of three clips, with TVSum's kind of labels."""
    scores = ",".join(["1"] * 20 + ["5"] * 10 + ["2"] * 50)
    Path("labels.tsv").write_text("".join(f"{name}\tVT\t{scores}\n" for name in "aabbcc"))
    clips = [
        generated.write_video_file(f"{name}.mp4", sound="aac", first_grey=index)
        for index, name in enumerate("abc")
    ]
    cli(
        "data",
        "build",
        *clips,
        *backbone_options,
        "--labels",
        "labels.tsv",
        "--every",
        5,
        "--output",
        "set.h5",
    )
    return vsbench.load_dataset("mine", "set.h5")


def test_labels_may_come_from_several_files_but_a_video_from_only_one(
    cli, get_cli_error, backbone_options
):
    for name, span in (("a", "10,24"), ("b", "60,69")):
        generated.write_video_file(f"{name}.mp4")
        Path(f"{name}.csv").write_text(f"video,annotator,start_frame,end_frame\n{name},x,{span}")
    build = [
        "data",
        "build",
        "a.mp4",
        "b.mp4",
        *backbone_options,
        "--labels",
        "a.csv",
        "--labels",
        "b.csv",
    ]
    cli(*build, "--output", "set.h5")
    examples = vsbench.load_dataset("mine", "set.h5").values()
    assert [
        np.flatnonzero(example.user_summary).tolist() for example in examples
    ] == SELECTED_FRAMES

    Path("A.json").write_text('{"user_summary": [[0, 1]]}')
    message = "A is labelled twice, in a.csv and A.json"
    assert message in get_cli_error(*build, "--labels", "A.json", "--output", "other.h5")
    summarize = ["summarize", "a.mp4", "--method", "random", "--output", "s.mp4"]
    assert message in get_cli_error(*summarize, "--labels", "a.csv", "--labels", "A.json")


def test_like_replaces_only_the_features(cli, backbone_options, built_dataset):
    assert built_dataset["video_2"].gtscore[3:7].tolist() == [0, 1, 1, 0.25]
    save_file(timm.create_model("test_convnext").state_dict(), "other.safetensors")
    other = ["--backbone", "test_convnext", "--backbone-weights", "other.safetensors"]
    generated.write_video_file("c.mp4", seconds=7.8)
    assert (
        "aligned"
        in cli(
            "data", "build", "c.mp4", "b.mp4", *other, "--like", "set.h5", "--output", "like.h5"
        ).err
    )
    like = vsbench.load_dataset("mine", "like.h5")
    assert [example.digest for example in like.values()] == [
        built_dataset[key].digest for key in ("video_2", "video_3")
    ]
    assert like.width != built_dataset.width


def test_summarize_with_kept_weights_uses_their_extractor(
    cli, get_cli_error, backbone_options, built_dataset
):
    summarize = ["summarize", "a.mp4", "--method", "ridge", "--output", "out/s.mp4"]
    assert "--keep-weights" in get_cli_error(*summarize)
    vsbench.run("ridge", datasets=built_dataset, folds=3, select="last", keep_weights=True)
    assert "not of resnet50" in get_cli_error(*summarize, "--backbone", "resnet50")
    assert "--backbone-weights" in get_cli_error(*summarize)
    summarize += backbone_options[2:]
    assert "--longest-shot" in get_cli_error(*summarize, "--budget", "1%", "--whole-shots")
    assert "less than a frame" in get_cli_error(*summarize, "--budget", "1%")
    assert not Path("out").exists()

    shots = cli(*summarize, "--longest-shot", 0.5, "--format", "csv").table
    assert shots["seconds"].sum() == pytest.approx(decode_video("out/s.mp4")[1]) == 1
    assert json.loads(Path("out/s.json").read_text())[0]["start"] == shots["start"][0]
    assert {"s-storyboard.png", "s-timeline.pdf", "s.csv"} <= {
        path.name for path in Path("out").iterdir()
    }
    assert "--force" in get_cli_error(*summarize)
    assert "one of the inputs" in get_cli_error(*summarize, "--force", "--output", "a.mp4")


def test_jumps_equals_the_standard_video_12(cli, data):
    require_pretrained_weights("inception_v3.tv_in1k")
    options = [
        "--backbone",
        "inception_v3.tv_in1k",
        "--labels",
        data / "summe_GT",
        "--output",
        "jumps.h5",
    ]
    cli("data", "build", data / "videos/Jumps.webm", *options)
    with h5py.File("jumps.h5") as built_file, h5py.File(data / "summe6_inception.h5") as standard:
        actual, expected = built_file["video_12"], standard["video_12"]
        assert (actual["n_frames"][()], actual["n_steps"][()]) == (950, 64)
        assert all(
            np.array_equal(actual[name], expected[name]) for name in ("user_summary", "gtscore")
        )
        assert (actual["features"][()] * expected["features"][()]).sum(axis=1).mean() > 0.98


@pytest.mark.parametrize(("name", "seconds"), [("Jumps.webm", 38), ("xxdtq8mxegs_2fps.mp4", 144.5)])
def test_a_model_trained_on_tvsum_summarizes_real_videos(cli, get_cli_error, data, name, seconds):
    summarize = ["summarize", data / "videos" / name, "--method", "ridge", "--output", "s.mp4"]
    summarize += ["--dataset", f"tvsum={data / 'tvsum_inception.h5'}"]
    assert "--backbone" in get_cli_error(*summarize)
    require_pretrained_weights("inception_v3.tv_in1k")
    cli(*summarize, "--backbone", "inceptionv3", "--longest-shot", 5, "--rate", 0.5)
    _, length, audio = decode_video("s.mp4")
    assert 0 < length <= 0.15 * seconds
    assert len(audio) / 48000 == pytest.approx(length, abs=0.1)


def test_googlenet_gives_pool5_of_the_centre_crop():
    torch.manual_seed(0)
    network = models.GoogLeNet(aux_logits=False, init_weights=False)
    for weight in network.parameters():
        if weight.ndim == 4:  # so that the input still matters after 22 random layers
            torch.nn.init.kaiming_normal_(weight)
    network.fc = torch.nn.Identity()
    clip = generated.write_video_file(Path("a.mp4"), seconds=2, size=(512, 256))
    prepare = transforms.Compose(
        [
            transforms.ToTensor(),
            transforms.CenterCrop(224),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = torch.stack([prepare(image) for _, image in decode_video(clip)[0][::15]])
    with torch.no_grad():
        expected = torch.nn.functional.normalize(network.eval()(images)).numpy()
    torch.save(network.state_dict(), "googlenet.pth")
    vsbench.build_dataset(clip, "a.h5", backbone_weights="googlenet.pth", precision="fp32")
    features = vsbench.load_dataset("mine", "a.h5")["video_1"].video.features
    assert features.shape == (2, 1024)
    assert features == pytest.approx(expected, abs=1e-4)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
