"""A paper's list of tables and figures, and the comparison of its values with measured ones."""

from typing import Literal, cast

from vsbench.core.errors import validate_choice
from vsbench.datasets import catalog
from vsbench.io.text_files import get_resource_path
from vsbench.io.toml_models import StrictModel, read_toml_model
from vsbench.metrics.definitions import HEADLINE_METRICS, METRICS
from vsbench.reports.costs import COSTS, format_cost
from vsbench.reports.published_tables import CEILING_NOTE, format_published_value
from vsbench.reports.score_formatting import format_score, get_metric_heading
from vsbench.reports.table_model import MISSING_CELL, Cell, Report, ReportRecord, RowGroup, Table
from vsbench.results.published_values import select_paper_values
from vsbench.studies.study_file import RunSettings, StudyPart, load_study, select_parts_for_methods

# The metrics that are also shown for a published metric whose definition is ambiguous.
ALTERNATIVE_METRICS = {
    "f1": ("f1_mean", "f1_max", "validation_f1"),
    "diversity": ("similarity",),
    "gflops_fvcore": ("gflops",),
}


class PublishedTTest(StrictModel):
    """A two-sample t-test that the paper computes from summary statistics."""

    dataset: str
    means: tuple[float, float]
    sd: float
    videos: int
    published: float


class PaperItem(StrictModel):
    name: str
    kind: Literal["study", "run", "datasets", "profile", "t-test", "elsewhere"] = "study"
    published: list[str] = []
    study: str = ""
    part: str | None = None
    protocol: str = "canonical"
    targets: list[str] = ["summe", "tvsum"]
    metrics: list[str] = list(HEADLINE_METRICS)
    frames: list[int] = []
    tests: list[PublishedTTest] = []
    reason: str = ""

    def load_parts(self, paper: "Paper") -> list[StudyPart]:
        if self.kind == "run":
            parts = [StudyPart(title="Scores", analysis="training", metrics=self.metrics)]
        else:
            parts = [
                part for part in load_study(self.study).parts if self.part in (None, part.title)
            ]
        settings = paper.settings.model_copy(update={"protocol": self.protocol})
        return [
            part.model_copy(update={"title": f"{self.name}. {part.title}", "settings": settings})
            for part in select_parts_for_methods(parts, [paper.method])
        ]


class Paper(StrictModel):
    title: str
    method: str
    features: str
    epochs: int
    settings: RunSettings
    demo: RunSettings
    differences: list[str]
    items: list[PaperItem]


def load_paper(name: str) -> Paper:
    paper_names = sorted(path.stem for path in get_resource_path("papers").glob("*.toml"))
    validate_choice(name, paper_names, "paper")
    return read_toml_model(get_resource_path("papers", f"{name}.toml"), Paper)


def add_published_table(report: Report, paper: Paper, item: PaperItem) -> None:
    """Add a table of the published and measured values of `item`, and set records' `published`."""
    records = {
        (record["dataset"], record["case"], record["metric"]): record
        for record in report.records
        if record["method"] == paper.method
    }
    datasets = {dataset for dataset, _, _ in records}
    values = [
        published
        for published in select_paper_values(paper.method, item.published or [item.name])
        if published.method == paper.method
        and published.protocol in (item.protocol, "")
        and published.dataset in datasets
    ]
    rows: list[list[Cell | str]] = []
    for published in values:
        dataset, metric = catalog.get_entry(published.dataset), published.metric
        records_by_metric = {
            name: record
            for name in (metric, *ALTERNATIVE_METRICS.get(metric, ()))
            if name != f"f1_{dataset.rules.f1}"
            and (record := records.get((published.dataset, published.case, name)))
        }
        measured = MISSING_CELL
        if record := records_by_metric.pop(metric, None):
            measured = _format_measured_value(metric, record)
            record["published"] = published.value
        alternatives = ", ".join(
            f"{_get_heading(name)} {_format_measured_value(name, record).text}"
            for name, record in records_by_metric.items()
        )
        labels = [dataset.title, published.case, _get_heading(metric)]
        rows.append([*labels, format_published_value(published), measured, alternatives])
    if rows:
        measured_heading = "Measured (synthetic)" if report.synthetic else "Measured"
        header = ["Dataset", "Case", "Metric", "Published", measured_heading, "Also measured"]
        notes = [CEILING_NOTE] if any(published.is_above_ceiling for published in values) else []
        title = f"{item.name}: published beside measured"
        report.tables.append(Table(title, header, [RowGroup(rows)], notes).drop_empty_columns())


def _get_heading(metric: str) -> str:
    if metric in COSTS:
        return COSTS[metric].heading
    if metric == "validation_f1":
        return "validation F1"
    return get_metric_heading(metric) if metric in METRICS else metric.capitalize()


def _format_measured_value(metric: str, record: ReportRecord) -> Cell:
    value = cast(float, record["value"])
    if metric in COSTS:
        return format_cost(metric, value)
    return format_score(metric if metric in METRICS else "f1", value)
