"""The look and the charts that all pages share. Pages load nothing from outside."""

import jinja2

from fedinspect.pages.charts import line_chart
from fedinspect.times import when


def page_templates(package: str) -> jinja2.Environment:
    """Return the templates of a package. Whatever is put into them is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(__name__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["line_chart"] = line_chart
    environment.filters["score"] = lambda value: "n/a" if value is None else f"{value:.3f}"
    environment.filters["when"] = when
    return environment
