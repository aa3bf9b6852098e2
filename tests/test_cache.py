"""The cache saves work, and never changes a result."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import generated
import vsbench
from vsbench.io.cache import CacheEntry, get_cache_directory, get_or_compute, get_or_compute_batch
from vsbench.metrics.evaluator import Evaluator
from vsbench.store import score_files

TASK = {"datasets": "mine=mine.h5", "folds": 2}


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    generated.write_standard_file("mine.h5", videos=8)


def fail_to_compute():
    pytest.fail("Expected a cache hit.")


def test_json_values_and_arrays_are_equal_on_a_miss_and_on_a_hit():
    arrays = [
        np.array([True, False, True]),
        np.arange(6.0).reshape(2, 3).T,
        np.array(["é", ""]),
        np.empty((0, 4), np.float32),
    ]
    value = {"pair": (1, None), "text": "τ\udcff", "limit": np.inf, "arrays": arrays}
    entry = CacheEntry("test", "key")
    for compute in (lambda: value, fail_to_compute):
        actual = get_or_compute(entry, compute)
        for actual_array, array in zip(actual.pop("arrays"), arrays, strict=True):
            np.testing.assert_array_equal(actual_array, array, strict=True)
            assert actual_array.flags.writeable
        assert actual == {"pair": [1, None], "text": "τ\udcff", "limit": np.inf}


def test_a_new_state_overwrites_the_entry():
    assert get_or_compute(CacheEntry("test", "key", state=1), lambda: "old") == "old"
    assert get_or_compute(CacheEntry("test", "key", state=2), lambda: "new") == "new"
    assert len(list((get_cache_directory() / "test").iterdir())) == 1


def test_should_store_prevents_the_write():
    entry = CacheEntry("test", "key")
    assert get_or_compute(entry, lambda: "first", should_store=lambda: False) == "first"
    assert get_or_compute(entry, lambda: "second") == "second"


def test_a_batch_computes_only_missing_and_invalid_values():
    valid, invalid, missing = (CacheEntry("test", key) for key in range(3))
    get_or_compute_batch([valid, invalid], lambda misses: [0, -1])
    calls = []

    def compute(misses):
        calls.append(misses)
        return [10 * index for index in misses]

    for _ in range(2):
        values = get_or_compute_batch([valid, invalid, missing, None], compute, lambda x: x >= 0)
        assert values == [0, 10, 20, 30]
    assert calls == [{1: -1, 2: None, 3: None}, {3: None}]


def test_a_corrupt_byte_never_changes_the_value():
    entry = CacheEntry("test", "key")
    get_or_compute(entry, lambda: [7, np.arange(3)])
    content = entry.path.read_bytes()
    for index, byte in enumerate(content):
        entry.path.write_bytes(content[:index] + bytes([byte ^ 0x08]) + content[index + 1 :])
        number, array = get_or_compute(entry, lambda: [7, np.arange(3)])
        assert (number, array.tolist()) == (7, [0, 1, 2])


def test_an_unwritable_cache_directory_is_a_miss(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("mine.h5").resolve()))
    assert [get_or_compute(CacheEntry("test", "key"), lambda n=n: n) for n in (1, 2)] == [1, 2]


def test_a_stored_run_is_not_scored_parsed_or_written_again(monkeypatch):
    first = vsbench.run("ridge", **TASK)
    [file] = Path("results").glob("*.csv")
    written = file.stat().st_ino, file.stat().st_mtime_ns
    monkeypatch.delattr(Evaluator, "evaluate_batch")
    monkeypatch.delattr(score_files, "_parse_score_file")
    pd.testing.assert_frame_equal(vsbench.run("ridge", **TASK), first, check_exact=True)
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == written


@pytest.mark.parametrize(
    "change", [{"budget": 0.3}, {"convention": "mr-hisum"}, {"seeds": 2}, {"folds": 4}]
)
def test_other_settings_get_what_an_empty_cache_gives(change):
    vsbench.run("random", **TASK)
    actual = vsbench.run("random", **TASK | change)
    shutil.rmtree(get_cache_directory())
    pd.testing.assert_frame_equal(actual, vsbench.run("random", **TASK | change), check_exact=True)


@pytest.mark.parametrize("name", ["features", "gtscore", "user_summary"])
def test_edited_data_gets_what_an_empty_cache_gives(name):
    before = vsbench.run("ridge", **TASK)
    generated.edit_array(
        "mine.h5", "video_1", name, lambda a: a[::-1] if name == "features" else a[..., ::-1]
    )
    actual = vsbench.run("ridge", **TASK)
    assert not actual["value"].equals(before["value"])
    shutil.rmtree(get_cache_directory())
    pd.testing.assert_frame_equal(actual, vsbench.run("ridge", **TASK), check_exact=True)


def test_a_score_file_reads_the_same_from_the_cache_unless_it_is_edited():
    vsbench.run("ridge", **TASK)
    vsbench.references(**TASK, save=True)
    for file in Path("results").glob("*.csv"):
        assert score_files.read_score_file(file).is_equal_to(score_files._parse_score_file(file))
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
        edited = score_files.read_score_file(file)
        assert edited.damaged_indices == {len(edited.scores) - 1}


@pytest.mark.parametrize("kept_bytes", [0, 100, -1])
def test_a_truncated_cache_entry_is_a_miss(kept_bytes):
    first = vsbench.run("ridge", **TASK)
    for file in get_cache_directory().rglob("*.zip"):
        file.write_bytes(file.read_bytes()[:kept_bytes])
    pd.testing.assert_frame_equal(vsbench.run("ridge", **TASK), first, check_exact=True)


def test_showing_stored_networks_needs_no_torch():
    vsbench.run("vslstm", epochs=1, **TASK)
    program = (
        "import sys, vsbench\n"
        f"vsbench.run('vslstm', epochs=1, **{TASK})\n"
        "vsbench.leaderboard()\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
