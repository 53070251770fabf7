import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gqsim_cirq as gq


@pytest.fixture(scope="module")
def compiled():
    return gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 1)), gq.Device.load("willow_pink"))


def test_plot_placement_labels_qubits_and_gate_counts_without_title(compiled):
    ax = gq.plot_placement(compiled).axes[0]
    labels = {text.get_position(): int(text.get_text()) for text in ax.texts if text.get_visible()}
    for index, qubit in compiled.qubits_before.items():
        assert labels.pop((qubit.col, qubit.row)) == index
    assert sum(labels.values()) == compiled.two_qubit_gates
    assert not ax.get_title()


def test_plot_placement_draws_copies_on_given_axes_in_user_colors(compiled):
    colors = ["#ff0000", "#00ff00"]
    with matplotlib.rc_context({"axes.prop_cycle": matplotlib.cycler(color=colors)}):
        figure = Figure(figsize=(4, 2))
        other_ax, ax = figure.subplots(1, 2)
        assert gq.plot_placement(gq.tile(compiled, 2), ax=ax) is figure
    assert {to_hex(line.get_color()) for line in ax.lines} == set(colors)
    assert not other_ax.has_data()
    assert not any(text.get_visible() for text in ax.texts)


def test_plot_placement_leaves_margin_around_line_device():
    embedding = gq.compile_for(gq.QAOAEmbedding(2, 1), gq.Device.load("line"))
    assert np.ptp(gq.plot_placement(embedding).axes[0].get_ylim()) >= 1


def test_plot_placement_rejects_wrong_types(compiled):
    with pytest.raises(TypeError, match="model must be the result of gq"):
        gq.plot_placement(compiled.similarity)
    with pytest.raises(TypeError, match="ax must be a Matplotlib Axes"):
        gq.plot_placement(compiled, ax=Figure())
