"""Invalid studies, and input that exceeds a limit, raise one clear error."""

from pathlib import Path

import h5py
import pytest

from generated import write_standard_file

RIDGE = 'method = "ridge"\n'
LEVELS = list(range(1, 101))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (RIDGE + 'analysis = "budget"\nbudgets = []', "budgets"),
        (RIDGE + 'analysis = "budget"\nbudgets = [0.1, 15]', "0.15 or as 15%"),
        (RIDGE + 'analysis = "budget"\nbudgets = [2024-01-01]', "budgets"),
        (RIDGE + "metrics = []", "metrics"),
        ('parts_of = "budget"', "no part of budget varies"),
        ('parts_of = "study.toml"', "no parts of its own"),
        ('parts_of = "absent.toml"', "absent.toml"),
        (RIDGE + "set = { penalty = 2024-01-01 }", "penalty"),
        (RIDGE + "vary = { penalty = [1, 2024-01-01T10:00:00] }", "penalty"),
        (RIDGE + "cases = [{ penalty = 10:00:00 }]", "penalty"),
        (RIDGE + "title = 2024-01-01", "title"),
        ("method = 2024-01-01", "method"),
        (RIDGE + "settings = { seeds = -1 }", "at least 1"),
        (RIDGE + "settings = { seeds = 2000000 }", "past the limit"),
        (RIDGE + f"settings = {{ seeds = 20000 }}\nvary = {{ penalty = {LEVELS} }}", "10,000,000"),
        (RIDGE + "settings = { seeds = 20000 }\n" + "[[parts]]\n" * 100, "10,000,000"),
        (RIDGE + 'analysis = "tuning"\nsearch = "optuna"\nrounds = 2000000', "10,000,000"),
        (RIDGE + 'analysis = "tuning"\nsearch = "optuna"\nvary = { penalty = [] }', "penalty"),
        (RIDGE + 'analysis = "sensitivity"', "vary"),
        (RIDGE + 'analysis = "sensitivity"\nvary = { penalty = { low = 1, high = 2 } }', "vary"),
    ],
    ids=lambda text: text.removeprefix(RIDGE)[:60],
)
def test_a_bad_study_is_refused_before_anything_trains(get_cli_error, text, expected_message):
    Path("study.toml").write_text(text)
    assert expected_message in get_cli_error("study", "study.toml", "--demo", "--target", "summe")
    assert not Path("results").exists()


@pytest.mark.parametrize("array_path", ["{key}/score", "{key}", "split0/{key}/machine_summary"])
def test_a_small_result_file_that_unpacks_past_the_limit_is_refused(get_cli_error, array_path):
    with h5py.File("result.h5", "w") as file:
        for number in range(1, 7):  # each is within the limit, and none is allocated on disk
            name = array_path.format(key=f"video_{number}")
            file.create_dataset(name, (50_000_000,), "f4", compression="gzip")
    assert Path("result.h5").stat().st_size < 100_000
    message = get_cli_error(
        "score", "result.h5", "--dataset", f"clips={write_standard_file('clips.h5')}"
    )
    assert "1,200,000,000 unpacked bytes is past the limit" in message
