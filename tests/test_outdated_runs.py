"""Which external runs are marked as outdated because of a store's runs."""

from dataclasses import replace

import pytest

from synthetic_scores import make_run_scores
from vsbench.core.run_key import Lineage, OutdatedReason
from vsbench.results.versions import annotate_versions
from vsbench.store.run_index import RunIndex


def make_run_key(title, code, **signature):
    run = make_run_scores(title, 60, **signature).run
    return replace(run, lineage=Lineage(home="net.py:Net", code=code))


@pytest.mark.parametrize(
    ("data", "mark"), [("synthetic", None), ("real", OutdatedReason.OLDER_CODE)]
)
def test_only_a_local_run_on_the_same_data_outdates_an_external_run(data, mark):
    first, variant = make_run_key("net", "aaaa"), make_run_key("net [depth=2]", "bbbb")
    local_run, run_index = make_run_key("net [depth=3]", "bbbb", data=data), RunIndex()
    run_index.record_run(local_run, [])
    marked = annotate_versions([first, variant, local_run], run_index)
    assert [run.outdated for run in marked.values()] == [mark, None, None]
