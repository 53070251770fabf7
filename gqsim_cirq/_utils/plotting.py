"""Creates and saves figures without pyplot's global state.

The package's style applies only where the user's Matplotlib style keeps the default.
"""

import functools
import io
import math
import os
from pathlib import Path
from typing import Any, cast

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from gqsim_cirq._utils.io import atomic_writer

# The Okabe-Ito palette, which is safe for colour vision deficiency, with a darker yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
CONTROL_COLOUR = "#777777"
_REGULAR_WEIGHT = 400
_FILE_DPI = 160
_SCREEN_DPI = 130


class _Figure(Figure):
    """A figure that finds fonts for its labels, and that a notebook displays without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        add_fallback_fonts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return render_png(self)


def create_figure(
    row_count: int = 1,
    column_count: int = 1,
    *,
    panel_size: tuple[float, float] = (4.4, 3.3),
    **subplot_options: Any,
) -> tuple[Figure, Any]:
    """Returns a figure and its flat array of axes. `panel_size` is (width, height) in inches."""
    size = panel_size[0] * column_count, panel_size[1] * row_count
    has_user_size = row_count == column_count == 1 and not has_default_style("figure.figsize")
    figure = _Figure(figsize=None if has_user_size else size, layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False, **subplot_options).ravel()
    for axis in axes:
        axis.set_prop_cycle(color=get_colours())
        if has_default_style("axes.edgecolor", "axes.linewidth", "xtick.top", "ytick.right"):
            axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def create_panel_grid(
    panel_count: int, column_count: int, *, panel_size: tuple[float, float], sharey: bool = True
) -> tuple[Figure, Any]:
    """Returns a figure with `panel_count` axes, in rows of `column_count`."""
    row_count = math.ceil(panel_count / column_count)
    figure, axes = create_figure(row_count, column_count, panel_size=panel_size, sharey=sharey)
    for axis in axes[panel_count:]:
        axis.remove()
    return figure, axes[:panel_count]


def has_default_style(*keys: Any) -> bool:
    """Returns whether these keys of `matplotlib.rcParams` have Matplotlib's default values."""
    return all(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key] for key in keys)


def get_colours() -> list[Any]:
    """Returns the colour cycle of the user's style, or else `COLOURS`."""
    if has_default_style("axes.prop_cycle"):
        return list(COLOURS)
    return matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", list(COLOURS))


def escape_mathtext(text: object) -> str:
    """Escapes dollar signs, so that Matplotlib does not parse `text` as mathtext."""
    return str(text).replace("$", r"\$")


def add_fallback_fonts(artist: Artist) -> None:
    """Appends installed fonts to each text in `artist` whose own font lacks a character."""
    for text in cast(list[Text], artist.findobj(Text)):
        if (content := text.get_text()).isascii():
            continue
        families = dict.fromkeys(text.get_fontfamily())
        primary_font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        for character in filter(str.isprintable, dict.fromkeys(content)):
            is_missing = not primary_font.get_char_index(ord(character))
            if is_missing and (family := _find_family(character)):
                families[family] = None
        text.set_fontfamily(list(families))


def render_png(figure: Figure) -> bytes:
    """Returns `figure` as a PNG image for a screen."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_SCREEN_DPI)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Atomically writes `figure` in the format given by the suffix of `path`."""
    dpi = _FILE_DPI if has_default_style("savefig.dpi", "figure.dpi") else None
    # Embed TrueType fonts, because journals reject Matplotlib's default Type 3 fonts.
    with atomic_writer(path) as file, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=Path(path).suffix[1:], dpi=dpi)


@functools.cache
def _find_family(character: str) -> str | None:
    """Returns an installed font family that has `character`, preferably without serifs."""
    entries = font_manager.fontManager.ttflist
    for entry in sorted(entries, key=lambda entry: ("Sans" not in entry.name, entry.name)):
        is_regular = (entry.style, entry.weight) == ("normal", _REGULAR_WEIGHT)
        # The Last Resort font has a placeholder for every character.
        is_usable = is_regular and not entry.name.replace(" ", "").startswith("LastResort")
        if is_usable and font_manager.get_font(entry.fname).get_char_index(ord(character)):
            return entry.name
    return None
