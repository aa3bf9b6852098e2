"""The files and names that docs/architecture.md and the code hash refer to exist."""

import re

import pytest

from conftest import ROOT
from vsbench.methods.code_hash import COMMON_FILES, HARNESS_DIRECTORY, TRAINING_FILES

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")


def test_each_file_on_the_page_defines_the_names_beside_it():
    rows = [line for line in PAGE.splitlines() if re.search(r"`\w+/[\w/]+\.py`", line)]
    assert len(rows) > 20
    for row in rows:
        path = re.search(r"`(?:vsbench/)?([\w/]+\.py)`", row)[1]
        source = (HARNESS_DIRECTORY / path).read_text(encoding="utf-8")
        for name in re.findall(r"\| `(\w+)` \|", row):
            assert re.search(rf"^(def|class) {name}\b", source, re.MULTILINE), row


@pytest.mark.parametrize("pattern", [*COMMON_FILES, *TRAINING_FILES])
def test_each_pattern_of_the_code_hash_matches_a_file(pattern):
    assert list(HARNESS_DIRECTORY.glob(pattern))
