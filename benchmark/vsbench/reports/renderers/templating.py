"""The Jinja environment for the LaTeX and HTML templates."""

from functools import cache
from typing import TYPE_CHECKING

from vsbench.reports.renderers.latex_escaping import escape_latex

if TYPE_CHECKING:
    import jinja2


@cache
def get_template_environment(package: str = "vsbench.reports") -> "jinja2.Environment":
    """Return an environment that loads from the `templates` directory of `package`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["tex"] = escape_latex
    return environment
