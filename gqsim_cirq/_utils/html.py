"""Self-contained HTML pages. Every string is HTML-escaped."""

import base64
import dataclasses
import os
from collections.abc import Sequence
from importlib import resources
from typing import Literal

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from gqsim_cirq._utils.io import write_text
from gqsim_cirq._utils.plotting import render_png


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A highlighted paragraph. `tone` is its CSS class, which sets the border colour."""

    text: str
    tone: Literal["good", "mixed", "bad", "neutral"] = "neutral"


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading, followed by the paragraphs, verdicts, tables and figures in `parts`."""

    heading: str
    parts: Sequence[str | Verdict | pd.DataFrame | Figure]


def write_page(path: str | os.PathLike[str], title: str, sections: Sequence[Section]) -> None:
    """Atomically writes `sections` to `path`, with the figures embedded as PNG."""
    write_text(path, _render_template(title=title, sections=sections))


def render_sections(sections: Sequence[Section]) -> str:
    """Returns `sections` as an HTML fragment without a style sheet, for a notebook."""
    return _render_template(sections=sections, is_fragment=True)


def _render_template(**variables: object) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(encode_png=_encode_png, format_cell=_format_cell)
    environment.tests.update(
        verdict=lambda part: isinstance(part, Verdict),
        figure=lambda part: isinstance(part, Figure),
    )
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(variables)


def _encode_png(figure: Figure) -> str:
    return base64.b64encode(render_png(figure)).decode()


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.4g}"
    return "" if value is None or value is pd.NA else str(value)
