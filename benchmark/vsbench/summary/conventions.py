"""How the published evaluators differ."""

from dataclasses import dataclass

from vsbench.core.errors import validate_choice


@dataclass(frozen=True)
class Convention:
    name: str
    truncates_to_thousandths: bool = False
    """A shot's value is trunc(1000 × mean) instead of the mean."""
    ranks_summary: bool = False
    """Where there are no per-annotator scores, τ and ρ are of the binary summary, per frame."""
    drops_last_frame: bool = False
    """A shot's weight is end − start, and the summary concatenates shots of those lengths."""
    pads_clips: bool = False
    """For mAP, a short last clip is padded with zeros and the number of top clips is rounded up."""


CONVENTIONS = {
    convention.name: convention
    for convention in (
        Convention("dsnet", truncates_to_thousandths=True),
        Convention("pgl-sum"),
        Convention("csta", ranks_summary=True),
        Convention("mr-hisum", drops_last_frame=True),
        Convention("triplesumm", drops_last_frame=True, pads_clips=True),
    )
}
CONVENTION_ALIASES = {
    "dr-dsn": "pgl-sum",
    "vasnet": "dsnet",
}  # evaluators that behave identically
DEFAULT_CONVENTION = "pgl-sum"


def get_convention(name: str) -> Convention:
    """Return the convention for `name` or its alias. The result's `name` is never an alias."""
    validate_choice(name, [*CONVENTIONS, *CONVENTION_ALIASES], "convention")
    return CONVENTIONS[CONVENTION_ALIASES.get(name, name)]
