"""Writes the report of a study from its results: an HTML page, figures, CSV files and text."""

import itertools
import re
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.html import Section, Verdict, render_sections, write_page
from gqsim_cirq._utils.plotting import save_figure
from gqsim_cirq.datasets.output import write_csv
from gqsim_cirq.studies.report import coverage, formatting, tables, targets
from gqsim_cirq.studies.report.plots import MAX_LINES, plot_standard_figures
from gqsim_cirq.studies.results import Results

type VerdictBuilder = Callable[[Results], Section | None]

GENERIC_VERDICTS: Mapping[str, VerdictBuilder] = {
    "least-budget": targets.build_least_budget_section,
    "noise-limit": targets.build_noise_limit_section,
    "coverage": coverage.build_coverage_section,
}
_MAX_TEXT_ROWS = 40
_MAX_PAGE_ROWS = 200
_MAX_LISTED_VALUES = 20
_LINE_WIDTH = 96


def write_report_files(
    results: Results, directory: Path, verdict_builders: Mapping[str, VerdictBuilder]
) -> str:
    """Writes report.html, summary.csv and the figures, and returns the report as text."""
    sections = [Section("The study", _build_introduction(results))]
    paragraphs = [_wrap_text(results.description)] if results.description else []
    file_names = ["results.csv"]
    if results.measures:
        verdicts = {}
        for name in results.options.verdicts:
            check_choice("verdict", name, verdict_builders)
            if section := verdict_builders[name](results):
                verdicts[name] = section
        verdict_figures = {
            f"{name}-{figure.get_label() or index}": figure
            for name, section in verdicts.items()
            for index, figure in enumerate(_filter_parts(section, Figure), 1)
        }
        figures = dict(plot_standard_figures(results))
        write_csv(tables.build_summary_table(results), directory / "summary.csv")
        file_names.append("summary.csv")
        for stem, figure in (verdict_figures | figures).items():
            file_names.append(_save_png_and_pdf(figure, directory, stem))
        sections += verdicts.values()
        if figures:
            sections.append(Section("Figures", [_format_caption(results), *figures.values()]))
        table_parts = [
            part
            for measure in results.measures
            for part in tables.build_display_table(results, measure, _MAX_PAGE_ROWS)
        ]
        sections.append(Section("Tables", table_parts))
        caption, table = tables.build_display_table(results, results.measures[0], _MAX_TEXT_ROWS)
        paragraphs += [f"{caption}\n\n{tables.format_table(table)}", *_format_baseline(results)]
        paragraphs += map(_format_verdicts, verdicts.values())
    page_path = directory / "report.html"
    write_page(page_path, results.name, [*sections, *_build_provenance_sections(results)])
    paragraphs += [_wrap_text(f"Note: {warning}") for warning in formatting.list_warnings(results)]
    paragraphs.append(f"Open {page_path}\n{_wrap_text('Other files: ' + ', '.join(file_names))}")
    return "\n\n".join(paragraphs)


def render_overview(results: Results) -> str:
    """Returns the warnings, the first figure and the main table as an HTML fragment."""
    parts: list = _build_introduction(results)
    if results.measures:
        parts += [figure for _, figure in itertools.islice(plot_standard_figures(results), 1)]
        parts += tables.build_display_table(results, results.measures[0], _MAX_TEXT_ROWS)
    return render_sections([Section(repr(results).strip("<>"), parts)])


def _build_introduction(results: Results) -> list[str | Verdict]:
    """Returns the study's description, if it has one, and its warnings."""
    warnings = [Verdict(warning, "mixed") for warning in formatting.list_warnings(results)]
    return [results.description, *warnings] if results.description else [*warnings]


def _filter_parts[T](section: Section, part_type: type[T]) -> list[T]:
    return [part for part in section.parts if isinstance(part, part_type)]


def _format_baseline(results: Results) -> list[str]:
    """Returns a paragraph on the classical control, if that is constant across the grid."""
    column = tables.find_control_columns(results, results.measures[0]).get("classical")
    if column is None or results.done.groupby("seed")[column].nunique().max() > 1:
        return []
    value = formatting.format_interval(results.summary(column, []).iloc[0], is_fraction=True)
    return [f"  For comparison, the {formatting.get_measure_label(results, column)} is {value}."]


def _format_verdicts(section: Section) -> str:
    sentences = [_wrap_text(verdict.text, "  ") for verdict in _filter_parts(section, Verdict)]
    return "\n".join([section.heading, *sentences])


def _wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        _LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
    )


def _save_png_and_pdf(figure: Figure, directory: Path, stem: str) -> str:
    """Saves `figure` under a sanitized `stem`, and returns the name of the PNG file."""
    stem = re.sub(r"[^\w-]", "_", stem)[:100]
    save_figure(figure, directory / f"{stem}.png")
    # The first save computed the layout, which takes as long as rendering.
    figure.set_layout_engine("none")
    save_figure(figure, directory / f"{stem}.pdf")
    return f"{stem}.png"


def _format_caption(results: Results) -> str:
    caption = f"Each point is the {formatting.describe_statistic(results)}."
    level_counts = [len(results.get_levels(axis)) for axis in results.axes[:2]]
    if len(level_counts) > 1 and max(level_counts) > MAX_LINES:
        caption += f" A plot shows at most {MAX_LINES} lines."
    return f"{caption} Each figure is also a PDF."


def _build_provenance_sections(results: Results) -> list[Section]:
    """Returns the sections on the settings, the failed tasks and the library versions."""
    levels = {name: results.table[name].dropna().unique().tolist() for name in results.settings}
    levels["seed"] = sorted(results.table["seed"].unique().tolist())
    level_texts = [
        "; ".join(map(formatting.format_value, values[:_MAX_LISTED_VALUES]))
        + (f"; ... ({len(values):,})" if len(values) > _MAX_LISTED_VALUES else "")
        for values in levels.values()
    ]
    settings_table = pd.DataFrame({"setting": list(levels), "values": level_texts})
    sections = [Section("Settings", [settings_table])]
    if len(failed := results.failed):
        swept_settings = [name for name in results.settings if len(levels[name]) > 1]
        table = failed[[*swept_settings, "seed", "failure"]].head(_MAX_PAGE_ROWS)
        sections.append(Section("Failed tasks", ["The log has each traceback.", table]))
    return [*sections, Section("Library versions", [results.versions])]
