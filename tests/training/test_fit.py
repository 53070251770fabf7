import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import gqsim_cirq as gq

TASK = gq.make_task("blobs", 500, qubits=2)
MODEL = gq.similarity_for(TASK, layers=1)


@pytest.fixture(scope="module")
def fit():
    return gq.train(MODEL, TASK.pairs, budget=4000, steps=3, validation=TASK.test_pairs, seed=7)


def test_fit_plot_takes_colours_from_current_style(fit):
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["red", "green", "blue"])}):
        ax = Figure().subplots()
        assert fit.plot(ax=ax) is ax
    assert [line.get_color() for line in ax.lines] == ["red", "green", "blue"]


def test_fit_repr_html_shows_loss_validation_and_usage(fit):
    losses = fit.history["validation_loss"]
    for text in (fit.loss, fit.usage, f"{losses.iloc[0]:.4f} to {losses.iloc[-1]:.4f}"):
        assert str(text) in fit._repr_html_()
    exact_html = gq.train(MODEL, TASK.pairs, optimizer="lbfgs", steps=1, seed=0)._repr_html_()
    assert "exact values" in exact_html
    assert "interval" not in exact_html
