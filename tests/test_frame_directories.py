"""`data build` on a directory of frames for each video."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import vsbench
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.inference.raw_video import _resolve_sampling
from vsbench.options.video_commands import SummarizeOptions
from vsbench.video.backbones import SquareInputBackbone
from vsbench.video.decode import Sampling
from vsbench.video.frame_directory import DirectorySampler, list_frame_files
from vsbench.video.sources import find_sources


@pytest.fixture(autouse=True)
def pixel_backbone(monkeypatch):
    """A backbone whose features are the RGB values of one pixel."""
    backbone = SquareInputBackbone(torch.nn.Identity(), (0, 0, 0), (1, 1, 1), 1, 1)
    monkeypatch.setattr("vsbench.video.extract.load_backbone", lambda *args: backbone)


def write_frames(directory, indices, pattern="frame{}.png"):
    """Write images whose red value is the frame's index, and whose green value is 100."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    for index in indices:
        Image.new("RGB", (4, 2), (index, 100, 0)).save(Path(directory, pattern.format(index)))


def read_frame_indices(path):
    """Return the index of each step's image, by video name."""
    videos = [example.video for example in vsbench.load_dataset("mine", path).values()]
    return {v.name: np.round(100 * v.features[:, 0] / v.features[:, 1]).tolist() for v in videos}


def touch_files(names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize(
    "names",
    [
        ["frame1.jpg", "frame2.jpg", "frame10.jpg"],
        ["img_00009.JPG", "img_00010.jpeg", "IMG_00011.png"],
        ["0.25.png", "0.5.png", "1.png", "10.0.png"],
        ["clip7_0_59.jpg", "clip7_1_0.jpg", "clip7_1_2.jpg"],
    ],
)
def test_frames_are_sorted_by_their_numbers(names):
    touch_files([*names, ".DS_Store", "._frame1.jpg", "Thumbs.db", "meta.json"])
    assert [file.name for file in list_frame_files(Path())] == names


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["img_1.jpg", "flow_x_1.jpg", "img_2.jpg"], "not named alike"),
        (["1.jpg", "cover.jpg"], "not named alike"),
        (["1.jpg", "001.png"], "same number"),
    ],
)
def test_an_ambiguous_order_is_rejected(names, message):
    touch_files(names)
    with pytest.raises(vsbench.InputError, match=message):
        list_frame_files(Path())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["v10/1.jpg", "v2/1.jpg", "preview.png", ".cache/1.jpg", "logs/a.txt"], ["v2", "v10"]),
        (["1.jpg", "2.jpg", "thumbnails/1.jpg"], ["."]),
        (["a.mp4", "thumbnails/1.jpg"], ["a.mp4"]),
        (["a.mp4/1.jpg"], ["a.mp4"]),
    ],
)
def test_the_sources_in_a_directory(names, expected):
    touch_files(names)
    assert find_sources([Path()]) == list(map(Path, expected))


def test_each_directory_is_a_video_and_a_corrupt_image_fails_only_its_own(cli):
    for name in ("take 1.5", "b.mp4", "c"):
        write_frames(f"frames/{name}", range(1, 33))
    Path("frames/c/frame16.png").write_text("truncated")
    result = cli("data", "build", "frames", "--output", "a.h5", code=1)
    assert "frame16.png cannot be decoded" in result.err
    assert read_frame_indices("a.h5") == {"b": [1, 16, 31], "take 1.5": [1, 16, 31]}
    with h5py.File("a.h5") as file:
        assert file["video_1/n_frames"][()] == 32
        assert "fps" not in file["video_1"]

    write_frames("frames/c", [16])
    Image.new("RGB", (4, 2), (99, 100, 0)).save("frames/b.mp4/frame1.png")
    cli("data", "build", "frames", "--output", "a.h5", "--force")
    assert read_frame_indices("a.h5")["b"] == [99, 16, 31]


def test_sampled_frames_need_every_or_the_steps_of_like(cli, get_cli_error):
    write_frames("all/a", range(32))
    write_frames("sampled/a", [0, 15, 30], "{:06}.png")
    cli("data", "build", "all", "--output", "all.h5")
    build = ["data", "build", "sampled", "--output"]
    assert "000015.png follows 000000.png" in get_cli_error(*build, "every.h5")
    cli(*build, "every.h5", "--every", 1)
    cli(*build, "like.h5", "--like", "all.h5")
    assert read_frame_indices("every.h5") == read_frame_indices("like.h5") == {"a": [0, 15, 30]}

    write_frames("short/a", range(30))
    cli("data", "build", "short", "--like", "all.h5", "--output", "short.h5")
    assert read_frame_indices("short.h5") == {"a": [0, 15, 29]}
    write_frames("sampled/a", [45], "{:06}.png")
    assert "4 frames and its labels 32" in get_cli_error(*build, "x.h5", "--like", "all.h5")


def test_seconds_need_fps_and_summarize_samples_at_the_same_rate(cli, get_cli_error):
    write_frames("a", range(12))
    Path("labels.csv").write_text("video,annotator,start_seconds,end_seconds\na,x,1,2")
    build = ["data", "build", "a", "--output", "a.h5"]
    assert "--fps" in get_cli_error(*build, "--rate", 1)
    assert "--fps" in get_cli_error(*build, "--labels", "labels.csv")
    cli(*build, "--labels", "labels.csv", "--fps", 4, "--rate", 1)
    assert read_frame_indices("a.h5") == {"a": [0, 4, 8]}
    summary = vsbench.load_dataset("mine", "a.h5")["video_1"].user_summary
    assert np.flatnonzero(summary).tolist() == [4, 5, 6, 7]

    cli(*build, "--fps", 4, "--every", 8, "--force")
    deployment = resolve_deployment("ridge", SummarizeOptions.from_keywords({"datasets": "m=a.h5"}))
    assert _resolve_sampling(deployment.provenance, None, None) == Sampling(rate=0.5)


def test_exif_orientation_and_16_bit_images_are_converted():
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation tag: rotate clockwise
    Image.fromarray(np.uint8([[10, 20]])).save("1.png", exif=exif)
    Image.fromarray(np.uint16([[65535, 257 * 20]])).save("2.png")
    frames = DirectorySampler(Path(), Sampling(1)).iter_sampled_frames(lambda fraction: None)
    assert [frame.to_ndarray()[..., 0].tolist() for frame in frames] == [[[10], [20]], [[255, 20]]]
