"""A dataset's digests follow its data, wherever that is stored and whenever it changes."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import generated
import vsbench
from conftest import VSBENCH
from vsbench.io.cache import get_cache_directory
from vsbench.store.dataset_subset import DatasetSubset

SHAPE = (40, 8)
TASK = {"datasets": "mine=mine.h5", "folds": 2}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("data/parts").mkdir(parents=True)


def write_targets(seed):
    """Write the same array to each file that a reference may lead to, and return it."""
    values = np.random.default_rng(seed).random(SHAPE, np.float32)
    for name in ("target.h5", "block_0.h5"):
        with h5py.File(f"data/parts/{name}", "w") as file:
            file["values"] = values
    values.tofile("data/parts/target.bin")
    return values


def add_link(group, name, target="parts/target.h5"):
    group[name] = h5py.ExternalLink(target, "values")


def add_moved_absolute_link(group, name):
    add_link(group, name, str(Path("missing/alias.h5").absolute()))
    Path("data/alias.h5").symlink_to("parts/target.h5")


def add_working_directory_link(group, name):
    add_link(group, name, "data/parts/target.h5")


def add_virtual_dataset(group, name, target="parts/target.h5"):
    layout = h5py.VirtualLayout(SHAPE, np.float32)
    layout[:] = h5py.VirtualSource(target, "values", SHAPE)
    group.create_virtual_dataset(name, layout)


def add_virtual_pattern(group, name):
    unlimited = h5py.h5s.UNLIMITED
    space = h5py.h5s.create_simple(SHAPE, (unlimited, SHAPE[1]))
    space.select_hyperslab((0, 0), (unlimited, 1), SHAPE, SHAPE)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"parts/block_%b.h5", b"values", h5py.h5s.create_simple(SHAPE))
    h5py.h5d.create(group.id, name.encode(), h5py.h5t.NATIVE_FLOAT, space, properties)


def add_external_storage(group, name):
    storage = [("data/parts/target.bin", 0, h5py.h5f.UNLIMITED)]
    group.create_dataset(name, SHAPE, np.float32, external=storage)


def add_chain(group, name):
    """A link to a link to a virtual dataset, with a cycle between the files."""
    with h5py.File("data/parts/second.h5", "w") as file:
        add_virtual_dataset(file, "values", "target.h5")
        add_link(file, "cycle", "../parts/first.h5")
        file["root"] = file["/"]
    with h5py.File("data/parts/first.h5", "w") as file:
        add_link(file, "values", "second.h5")
    add_link(group, name, "parts/first.h5")


def write_dataset(role, add_reference):
    """Store video_1's array for `role` through `add_reference`; return `load_dataset`'s options."""
    generated.write_standard_file("data/mine.h5", videos=4)
    if role == "dataset":
        with h5py.File("data/mine.h5", "r+") as file:
            del file["video_1/features"]
            add_reference(file["video_1"], "features")
        return {}
    with h5py.File("data/side.h5", "w") as file:
        file.update({f"video_{number}": np.ones(SHAPE) for number in (2, 3, 4)})
        add_reference(file, "video_1")
    if role == "features":
        return {"features": "data/side.h5"}
    return {"inputs": {"audio": "data/side.h5"}}


def get_digests(dataset):
    return DatasetSubset(dataset, tuple(dataset)).compute_digests(dataset.input_names)


def load_digests(**options):
    return get_digests(vsbench.load_dataset("mine", "data/mine.h5", **options))


@pytest.mark.parametrize("role", ["dataset", "features", "input"])
@pytest.mark.parametrize(
    "add_reference",
    [
        add_link,
        add_moved_absolute_link,
        add_working_directory_link,
        add_virtual_dataset,
        add_virtual_pattern,
        add_external_storage,
        add_chain,
    ],
)
def test_a_changed_target_changes_the_digest(role, add_reference):
    write_targets(seed=0)
    options = write_dataset(role, add_reference)
    original = load_digests(**options)
    expected_values = write_targets(seed=1)
    dataset = vsbench.load_dataset("mine", "data/mine.h5", **options)
    video = dataset["video_1"].video
    values = video.inputs["audio"] if role == "input" else video.features
    np.testing.assert_array_equal(values, expected_values)
    assert get_digests(dataset) != original
    write_targets(seed=0)
    assert load_digests(**options) == original


def test_a_target_found_through_the_prefix_variable_counts(monkeypatch):
    monkeypatch.setenv("HDF5_EXT_PREFIX", str(Path("data/parts").absolute()))
    write_targets(seed=0)
    write_dataset("dataset", lambda group, name: add_link(group, name, "target.h5"))
    original = load_digests()
    write_targets(seed=1)
    assert load_digests() != original


def test_a_source_that_appears_later_changes_the_digest():
    write_dataset("dataset", add_virtual_dataset)  # HDF5 reads a missing source as zeros
    original = load_digests()
    write_targets(seed=0)
    assert load_digests() != original


def test_unchanged_files_are_not_scanned_again_by_another_process():
    write_targets(seed=0)
    write_dataset("dataset", add_chain)
    expected = vsbench.load_dataset("mine", "data/mine.h5").stamp.combined
    script = """import sys, pathlib
from vsbench.datasets.dataset import DatasetFiles
files = DatasetFiles("mine", pathlib.Path("data/mine.h5").absolute())
print(files.read_stamp().combined, "h5py" in sys.modules)"""
    output = subprocess.check_output([VSBENCH[0], "-c", script], text=True)
    assert output.split() == [expected, "False"]


def test_a_run_on_linked_videos_retrains_when_their_file_changes():
    with h5py.File("mine.h5", "w") as file:
        for number in range(1, 9):
            file[f"video_{number}"] = h5py.ExternalLink("videos.h5", f"video_{number}")
    for seed in (0, 1):
        generated.write_standard_file("videos.h5", videos=8, seed=seed)
        scores = vsbench.run("constant", **TASK)
    expected = vsbench.run("constant", datasets="mine=videos.h5", folds=2, out="direct")
    pd.testing.assert_series_equal(scores["signature"], expected["signature"])
    pd.testing.assert_series_equal(scores["value"], expected["value"])


@pytest.mark.parametrize("replace_file", [os.replace, shutil.copyfile])
@pytest.mark.parametrize("keeps_files_open", [False, True])
def test_a_dataset_rebuilt_during_a_custom_loop_does_not_poison_the_cache(
    replace_file, keeps_files_open, monkeypatch
):
    if keeps_files_open:
        monkeypatch.setattr("vsbench.datasets.hdf5_dataset.MAX_SMALL_DATASET_VIDEOS", 2)
    generated.write_standard_file("mine.h5", videos=8, seed=0)
    generated.write_standard_file("rebuilt.h5", videos=8, steps=50, seed=1)
    shutil.copyfile("rebuilt.h5", "reference.h5")
    folds = vsbench.folds(**TASK)
    replace_file("rebuilt.h5", "mine.h5")
    for fold in folds:
        fold.submit("loop", [np.arange(video.n_steps) for video in fold.test])
    digests = get_digests(vsbench.load_dataset("mine", "mine.h5"))
    assert digests == get_digests(vsbench.load_dataset("mine", "reference.h5"))
    assert "older data" in str(vsbench.leaderboard().tables[0])


def test_digests_of_two_versions_are_not_cached():
    """The link returns to its first target, so that the first stamp holds again."""
    link = Path("data/mine.h5")

    def retarget_link(name):
        link.unlink(missing_ok=True)
        link.symlink_to(name)

    generated.write_standard_file("data/first.h5", seed=0)
    generated.write_standard_file("data/second.h5", seed=1)
    retarget_link("first.h5")
    dataset = vsbench.load_dataset("mine", link)
    retarget_link("second.h5")
    get_digests(dataset)
    retarget_link("first.h5")
    digests = load_digests()
    shutil.rmtree(get_cache_directory())
    assert digests == load_digests()
