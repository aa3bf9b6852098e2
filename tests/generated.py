"""Synthetic files in the layouts that users have."""

import json
from fractions import Fraction

import av
import h5py
import numpy as np


def write_standard_file(path, videos=6, steps=40, width=8, seed=0):
    rng = np.random.default_rng(seed)
    n_frames = steps * 15
    with h5py.File(path, "w") as file:
        for number in range(1, videos + 1):
            features = rng.random((steps, width), np.float32)
            starts = np.arange(0, n_frames, 30)
            references = np.repeat(rng.random((3, len(starts))) < 0.2, 30, axis=1)[:, :n_frames]
            references[:, :30] = True
            group = file.create_group(f"video_{number}")
            group["features"] = features / np.linalg.norm(features, axis=1, keepdims=True)
            group["gtscore"] = features[:, 0]
            group["user_summary"] = references.astype(np.float32)
            group["change_points"] = np.column_stack(
                [starts, np.minimum(starts + 30, n_frames) - 1]
            )
            group["n_frames"], group["picks"] = n_frames, np.arange(steps) * 15
    return path


def edit_array(path, key, name, transform):
    """Replace an array by `transform(array)`, or delete it if that returns None."""
    with h5py.File(path, "r+") as file:
        new_array = transform(file[key][name][()])
        del file[key][name]
        if new_array is not None:
            file[key][name] = new_array


def write_mr_hisum(
    directory, videos=30, width=8, two_files=False, name="mrhisum", steps=(120, 300)
):
    """Write the original layout, or TripleSumm's if `two_files`, and the fixed split file."""
    rng = np.random.default_rng(0)
    path = directory / (f"{name}_gt.h5" if two_files else "mr_hisum.h5")
    feature_path = directory / (f"{name}_feat_visual_x.h5" if two_files else "unused.h5")
    with h5py.File(path, "w") as file, h5py.File(feature_path, "w") as features:
        for number in range(1, videos + 1):
            key, length = f"video_{number}", int(rng.integers(*steps))
            score = np.repeat(rng.random(length // 5 + 1), 5)[:length].astype(np.float32)
            vectors = rng.random((length, width), np.float32)
            vectors[:, 0] = score
            starts = np.arange(0, length - 1, 7)
            group = file.create_group(key)
            group["gt_score" if two_files else "gtscore"] = score
            group["gt_summary"] = (score > np.quantile(score, 0.85)).astype(np.float32)
            group["change_points"] = np.column_stack([starts, np.append(starts[1:], length - 1)])
            (features if two_files else group)[key if two_files else "features"] = vectors
    keys, subset_size = (
        [f"video_{n}" for n in range(1, videos + 1)],
        max(round(videos * 2000 / 31892), 4),
    )
    split = {
        "train_keys": keys[2 * subset_size :],
        "val_keys": keys[:subset_size],
        "test_keys": keys[subset_size : 2 * subset_size],
    }
    (directory / f"{name}_split.json").write_text(json.dumps(split))
    return path


def write_video_file(
    path,
    seconds=8.0,
    size=(64, 48),
    codec="libx264",
    sound=None,
    rotation=0,
    times=None,
    first_grey=0,
):
    """Write a video with a distinct grey level and a pitch of 300 + 100 × second Hz in each second.

    The right edge is red, which identifies the orientation. `times` give a variable frame rate.
    """
    times = np.arange(round(seconds * 10)) / 10 if times is None else times
    time_base = Fraction(1, 10) if str(path).endswith(".avi") else Fraction(1, 1000)
    with av.open(str(path), "w") as container:
        video_stream = container.add_stream(codec, 10)
        video_stream.codec_context.width, video_stream.codec_context.height = size
        video_stream.codec_context.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        video_stream.codec_context.time_base = time_base
        if rotation:
            video_stream.set_display_rotation(rotation)
        audio_stream = sound and container.add_stream(sound, 48000, layout="mono")
        for time in times:
            pixels = np.full(
                (size[1], size[0], 3), get_grey_level(first_grey + int(time)), np.uint8
            )
            pixels[:, -size[0] // 4 :] = (255, 0, 0)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode())
        if audio_stream:
            sample_times = np.arange(round(seconds * 48000)) / 48000
            wave = 0.5 * np.sin(
                2 * np.pi * (300 + 100 * sample_times.astype(int)) * sample_times
            ).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux(audio_stream.encode(frame))
            container.mux(audio_stream.encode())
    return path


def get_grey_level(second):
    return 20 + 25 * (second % 9)


def copy_videos(source, path, keys):
    """Copy videos from `source` to `path`. `keys` maps each target key to its source key."""
    with h5py.File(source) as source_file, h5py.File(path, "a") as target_file:
        for key, source_key in keys.items():
            source_file.copy(source_key, target_file, key)
    return path


def write_file_with_lengths(path, frame_counts):
    """Write one video with random content for each of `frame_counts`, starting at `video_1`."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number, n_frames in enumerate(frame_counts, 1):
            picks, starts = np.arange(0, n_frames, 15), np.arange(0, n_frames, n_frames // 10)
            group = file.create_group(f"video_{number}")
            group["features"] = rng.random((len(picks), 2), np.float32)
            group["gtscore"] = rng.random(len(picks), np.float32)
            group["user_summary"] = np.arange(n_frames)[None] % 1000 < [[100], [150]]
            group["change_points"] = np.column_stack([starts, np.append(starts[1:], n_frames) - 1])
            group["n_frames"], group["picks"] = n_frames, picks
    return path
