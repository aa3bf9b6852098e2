"""The sizes, style and colours that all figures share, and how figures are saved."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vsbench.io.atomic import write_atomically

COLUMN_INCHES, PAGE_INCHES, PANEL_INCHES = 3.4, 7.0, 1.9
BLUE, ORANGE, GREY, LIGHT_GREY = "#0173b2", "#de8f05", "#555555", "#d9d9d9"
COLOURS = (BLUE, "#d55e00", "#027a59", "#a64d96", "#9a6400", "#222222")
"""Safe for colour-blind readers, and dark enough for text."""
LABEL_POINTS, MARGIN_INCHES = 7, 0.1
STYLE: dict[Any, object] = {
    "font.size": 8,
    **dict.fromkeys(["axes.labelsize", "axes.titlesize", "figure.titlesize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], LABEL_POINTS),
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 0.6),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "text.usetex": False,
    "pdf.fonttype": 42,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
}


@contextmanager
def open_figure(
    path: Path, title: str, height: float, width: float = COLUMN_INCHES, notes: Sequence[str] = ()
) -> Iterator[Any]:
    """Yield a figure, then save it as `path` plus .pdf and .png. Sizes are in inches.

    The nonempty `notes` are printed below it.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box
        figure: Any = Figure((width, height + 0.3), layout="constrained")
        if title:
            figure.suptitle(textwrap.fill(title, int(width * 15)))
        if text := "\n".join(textwrap.fill(note, int(width * 19)) for note in notes if note):
            figure.text(0.01, -0.05 / height, text, va="top", size=LABEL_POINTS, color=GREY)
        yield figure
        # With bbox_inches="tight", savefig would lay out and measure the figure for each format.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        bounds = figure.get_tightbbox().padded(MARGIN_INCHES)
        for suffix, save_options in (
            (".pdf", {"metadata": {"CreationDate": None}}),
            (".png", {"dpi": 200}),
        ):
            with write_atomically(path.with_name(path.name + suffix)) as temporary_path:
                figure.savefig(temporary_path, bbox_inches=bounds, **save_options)


def set_log_scale(axes: Any, axis_names: str) -> None:
    """Make `axis_names` ("x", "y" or "xy") logarithmic.

    Ticks get plain numbers, since `STYLE` disables the mathtext of the default labels.
    """
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    for name in axis_names:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        if high < 30 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
