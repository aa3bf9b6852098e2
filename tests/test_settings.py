"""A run's settings are typed in memory, and a label in files."""

import pytest

from vsbench.core.settings import Settings

VALUES = {"lr": 0.001, "depth": 2, "gate": False, "mask": None, "sizes": [1, 2], "text": "a b"}
LABEL = "lr=0.001 depth=2 gate=false mask=null sizes=[1,2] text=a b"


def test_a_label_parses_to_typed_values():
    settings = Settings.from_label(LABEL)
    assert [(key, type(value), value) for key, value in settings.items()] == [
        (key, type(value), value) for key, value in VALUES.items()
    ]
    assert str(Settings.from_values(VALUES)) == LABEL


@pytest.mark.parametrize("text", ["007", "1e3", '"quoted"', "[1, 2]", "", "a=b"])
def test_text_that_is_not_canonical_json_stays_text(text):
    assert dict(Settings.from_label(f"name={text}")) == {"name": text}


@pytest.mark.parametrize("value", ["12", "x name=y", "true", 1.0])
def test_settings_equal_their_stored_form_even_if_the_label_is_ambiguous(value):
    planned = Settings.from_values({"name": value})
    stored = Settings.from_label(str(planned))
    assert {planned} == {stored}
    assert str(stored) == str(planned)


def test_an_integer_and_a_float_are_different_settings():
    assert Settings.from_values({"gain": 1}) != Settings.from_values({"gain": 1.0})
