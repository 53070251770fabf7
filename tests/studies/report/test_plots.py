"""The public plotting functions, the user's style, fallback fonts and notebook display."""

import math
import warnings

import matplotlib
import pytest
from matplotlib import style
from matplotlib.figure import Figure
from support.study_fixtures import run_synthetic_study

from gqsim_cirq._utils.plotting import create_figure, render_png
from gqsim_cirq.studies.report.plots import plot_curves, plot_heat_map


def compute_measures(config, seed):
    accuracy = math.log10(config.budget) / 6 - config.noise_scale / 100 + (seed - 1) / 100
    return {"accuracy": accuracy / config.layers, "classical_accuracy": 0.9}


@pytest.fixture
def results(tmp_path):
    settings = {"budget": [1e3, 1e5], "noise_scale": [0, 10, 20], "layers": [1, 2], "seeds": 3}
    settings |= {"noise": "readout", "description": "<b>text</b>"}
    return run_synthetic_study(tmp_path, compute_measures, **settings)


def test_plot_curves_draws_selected_panel_on_given_axes(results, tmp_path):
    other, ax = (figure := Figure()).subplots(1, 2)
    assert plot_curves(tmp_path, where={"layers": 2}, ax=ax) is figure
    assert {line.get_label(): line.get_ydata()[0] for line in ax.get_lines()} == pytest.approx(
        {"0": 0.25, "10": 0.2, "20": 0.15, "logistic regression": 0.9}
    )
    assert ax.get_legend() is not None
    assert not any([other.has_data(), figure.legends, ax.get_title(), ax.get_title("left")])
    bars = [collection.get_segments()[0] for collection in ax.collections]
    assert len({bar[0, 0] for bar in bars}) == 3
    assert bars[0][:, 1] == pytest.approx([0.25 - 0.0124, 0.25 + 0.0124], abs=1e-4)


def test_plot_heat_map_draws_on_given_axes(results):
    ax = Figure().subplots()
    plot_heat_map(results, "accuracy", "budget", "layers", where={"noise_scale": 0}, ax=ax)
    assert ax.images[0].get_array().ravel().tolist() == pytest.approx([0.5, 5 / 6, 0.25, 5 / 12])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ax": Figure().subplots()}, "where={'layers': 1}"),
        ({"measure": "acuracy"}, "accuracy"),
        ({"x": "qubits"}, "qubits"),
        ({"where": {"layers": 5}}, r"\[1, 2\]"),
    ],
)
def test_plot_curves_rejects_invalid_selection(results, options, message):
    with pytest.raises(ValueError, match=message):
        plot_curves(results, **options)


def test_plot_curves_follows_style_and_leaves_it_unchanged(results):
    with style.context(["ggplot", {"font.size": 20, "figure.figsize": (3, 2)}]):
        settings = dict(matplotlib.rcParams)
        figure = plot_curves(results, where={"layers": 1})
        assert dict(matplotlib.rcParams) == settings
    assert figure.axes[0].get_lines()[0].get_color() == "#E24A33"
    assert figure.get_size_inches().tolist() == [3, 2]
    assert figure.legends[0].get_texts()[0].get_fontsize() > 15


def test_figure_uses_installed_font_for_missing_characters():
    # Among Matplotlib's own fonts, STIX has this character and DejaVu Sans does not.
    label = "\N{HIRAGANA LETTER NO}"
    figure, (axis,) = create_figure()
    axis.set_xticks([0], [label])
    with warnings.catch_warnings(action="error"):
        render_png(figure)
    assert len(axis.get_xticklabels()[0].get_fontfamily()) == 2


def test_results_html_has_figure_and_table_with_escaped_text(results):
    html = results._repr_html_()
    assert "data:image/png;base64" in html
    assert "<td>0.50 ± 0.02</td>" in html
    assert "&lt;b&gt;text" in html
    assert "<style" not in html
