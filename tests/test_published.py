"""The bundled published values."""

from collections import Counter

from vsbench.datasets import catalog
from vsbench.options.groups import SELECTION_RULES
from vsbench.reports.published_tables import build_published_records, build_published_tables
from vsbench.results.published_values import (
    format_citation,
    list_comparison_values,
    load_bibtex_entries,
    load_bundled_values,
)


def test_every_value_has_a_source_and_every_key_has_an_entry():
    for value in load_bundled_values():
        assert all([value.table, value.source])
        assert {value.paper, value.cite} - {""} <= set(load_bibtex_entries())
        assert value.selection in ("", *SELECTION_RULES)
    assert format_citation("csta") == "Son et al. 2024"
    assert format_citation("iptnet") == "Jiang and Mu 2022"


def test_every_testable_dataset_has_rank_correlations_and_no_duplicates():
    values = list_comparison_values()
    assert {value.dataset for value in values if value.metric == "kendall"} == set(
        catalog.TESTABLE_DATASETS
    )
    counts = Counter(
        (value.paper, value.method, value.dataset, value.protocol, value.metric) for value in values
    )
    assert max(counts.values()) == 1


def test_the_tables_show_every_value_with_its_definition_and_selection():
    tables = {tuple(table.tags.values()): table for table in build_published_tables()}
    tvsum = tables["tvsum", "canonical"]
    rows = {
        row[0].text: dict(zip(tvsum.header, (cell.text for cell in row), strict=True))
        for row in tvsum.row_groups[0].cells
    }
    headings = ("τ", "Selection", "Definition")
    assert [rows["CSTA"][heading] for heading in headings] == [
        "0.194",
        "test-peak",
        "against each annotator",
    ]
    assert [rows["VideoSAGE"][heading] for heading in headings] == [
        "0.30",
        "test-peak",
        "against gtscore",
    ]
    cells = [cell for table in tables.values() for row in table.row_groups[0].cells for cell in row]
    assert not any(cell.bold for cell in cells)
    assert sum(cell.value is not None for cell in cells) == len(build_published_records())
