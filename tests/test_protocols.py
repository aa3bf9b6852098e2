import json
import shutil
from pathlib import Path

import pytest

import vsbench
from generated import write_standard_file
from vsbench.options.commands import RunOptions
from vsbench.protocols.fold_builder import make_folds
from vsbench.protocols.split_files import read_split_file

VIDEO_COUNTS = {"summe": 25, "tvsum": 50, "ovp": 50, "youtube": 39}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    files = {
        name: write_standard_file(directory / f"{name}.h5", size, steps=4, seed=index)
        for index, (name, size) in enumerate(VIDEO_COUNTS.items())
    }
    return {name: vsbench.load_dataset(name, file) for name, file in files.items()}


def make_test_folds(datasets, target, hold_out=False, **options):
    others = [dataset for name, dataset in datasets.items() if name != target]
    return make_folds(RunOptions.from_keywords(options), datasets[target], others, hold_out)


@pytest.mark.parametrize(
    ("protocol", "target", "sizes"),
    [
        ("canonical", "summe", [(20, 5)] * 5),
        ("augmented", "summe", [(159, 5)] * 5),
        ("augmented", "tvsum", [(154, 10)] * 5),
        ("transfer", "summe", [(139, 25)]),
        ("transfer", "tvsum", [(114, 50)]),
    ],
)
def test_each_video_is_tested_once_and_never_trained_on_there(datasets, protocol, target, sizes):
    folds = make_test_folds(datasets, target, hold_out=True, protocol=protocol)
    assert [(len(fold.train) + len(fold.validation), len(fold.test)) for fold in folds] == sizes
    assert sorted(video_id for fold in folds for video_id in fold.test) == sorted(
        f"{target}/{key}" for key in datasets[target]
    )
    for fold in folds:
        video_ids = fold.train + fold.validation + fold.test
        assert len(set(video_ids)) == len(video_ids)
        assert {video.startswith(target) for video in fold.validation} == {protocol != "transfer"}


def test_augmented_and_canonical_have_the_same_test_and_validation_videos(datasets):
    canonical, augmented = (
        make_test_folds(datasets, "tvsum", True, protocol=p) for p in ("canonical", "augmented")
    )
    assert [(fold.test, fold.validation) for fold in canonical] == [
        (fold.test, fold.validation) for fold in augmented
    ]


def test_the_default_folds_never_change(datasets):
    """Stored trials and the committed results depend on them."""
    assert make_test_folds(datasets, "summe")[0].test == tuple(
        f"summe/video_{n}" for n in (5, 11, 17, 22, 23)
    )


def test_all_published_split_files_load(data, real):
    files = sorted((data / "splits").iterdir())
    assert len(files) == 13
    for path in files:
        split = read_split_file(path)
        if split.target == "mrhisum":
            [subsets] = split.fold_entries
            assert {subset: len(keys) for subset, keys in subsets.items()} == {
                "train": 27892,
                "validation": 2000,
                "test": 2000,
            }
            continue
        folds, video_count = split.resolve_folds(real[split.target]), len(real[split.target])
        assert [len(fold.test) for fold in folds] == [
            video_count if "trans" in path.name else video_count // 5
        ] * 5


@pytest.mark.parametrize(
    ("name", "file", "coverage"),
    [("summe", "summe_labels.h5", "16 of 25"), ("tvsum", "tvsum_i3d.h5", "32 of 50")],
)
def test_the_coverage_of_dsnets_splits(cli, data, name, file, coverage):
    out = cli(
        "data",
        "check",
        "--dataset",
        f"{name}={data / file}",
        "--splits",
        data / f"splits/dsnet_{name}.yml",
    ).out
    assert f"tests {coverage} videos" in out
    assert "never tested" in out
    assert "tested twice" in out


def test_a_canonical_file_gains_the_other_datasets_under_augmented(datasets, data):
    folds = make_test_folds(
        datasets, "summe", protocol="augmented", splits=data / "splits/csta_SumMe_splits.txt"
    )
    assert [len(fold.train) for fold in folds] == [159] * 5


@pytest.mark.parametrize(
    ("file", "protocol", "expected_text"),
    [
        ("vasnet_summe_splits.json", "canonical", "splits summe, not tvsum"),
        ("dsnet_tvsum_aug.yml", "canonical", "not among the selected datasets"),
        ("dsnet_tvsum.yml", "transfer", "trains on tvsum"),
    ],
)
def test_a_split_file_for_another_dataset_or_protocol_is_rejected(
    datasets, data, file, protocol, expected_text
):
    with pytest.raises(vsbench.InputError, match=expected_text):
        make_test_folds(datasets, "tvsum", protocol=protocol, splits=data / "splits" / file)


def test_a_split_that_trains_on_a_test_video_is_refused(datasets):
    Path("s.json").write_text(
        json.dumps([{"train_keys": ["video_1", "video_2"], "test_keys": ["video_2"]}])
    )
    with pytest.raises(vsbench.InputError, match="video_2 is in both train_keys and test_keys"):
        make_test_folds(datasets, "summe", splits="s.json")


def test_no_data_says_what_is_missing_and_how_to_get_it(get_cli_error):
    message = get_cli_error("run", "--method", "ridge")
    assert all(word in message for word in ("eccv16_dataset_summe", "vsbench data fetch", "--demo"))


def test_sources_are_never_dropped_silently(cli, get_cli_error, demo):
    Path("some").mkdir()
    for name in ("summe", "tvsum", "ovp"):
        shutil.copy(demo[name].path, "some")
    run = ["run", "--method", "ridge", "--protocol", "transfer", "--data", "some", "--dry-run"]
    assert "No data for youtube" in get_cli_error(*run[:-1])
    assert "No data for youtube" in cli(*run).err
    assert "only tvsum is selected" in get_cli_error(*run, "--dataset", "tvsum")
    assert (
        "also trains on ovp, youtube" in cli(*run, "--dataset", "tvsum", "--dataset", "summe").err
    )


def test_sources_must_be_other_videos_with_the_same_kind_of_features(get_cli_error):
    run = [
        "run",
        "--method",
        "ridge",
        "--protocol",
        "transfer",
        "--dataset",
        f"a={write_standard_file('a.h5')}",
    ]
    assert "the same videos" in get_cli_error(*run, "--dataset", f"b={write_standard_file('b.h5')}")
    assert "same kind of features" in get_cli_error(
        *run, "--dataset", f"c={write_standard_file('c.h5', width=5, seed=1)}"
    )
