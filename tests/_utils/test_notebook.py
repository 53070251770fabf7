import cirq

import gqsim_cirq as gq
from gqsim_cirq._utils.notebook import render_model


def test_render_model_escapes_all_text():
    markup = "<script>"
    html = render_model(markup, {markup: markup}, cirq.Circuit(cirq.X(cirq.NamedQubit(markup))))
    assert markup not in html
    assert html.count("&lt;script&gt;") == 4


def test_render_model_omits_diagram_of_large_circuit():
    assert "<details>" in gq.Similarity(gq.QAOAEmbedding(2, 1))._repr_html_()
    assert len(gq.Similarity(gq.QAOAEmbedding(60, 1))._repr_html_()) < 1000


def test_repr_html_lists_settings_and_costs_of_models():
    left, right = gq.QAOAEmbedding(2, 1), gq.QAOAEmbedding(2, 1, features=1)
    similarity, device = gq.Similarity(left, right, max_bit_flips=1), gq.Device.load("grid")
    compiled = gq.compile_for(similarity, device)
    for model, expected_cells in [
        (similarity, [repr(right), "max_bit_flips", "2 left, 1 right"]),
        (compiled, [repr(right), "grid", f"{compiled.two_qubit_gates} cz"]),
        (gq.tile(compiled, 3), ["6 in all", f"{compiled.two_qubit_gates} cz per copy"]),
        (gq.compile_for(left, device), [repr(left), "grid"]),
    ]:
        html = model._repr_html_()
        assert all(f"<td>{cell}</td>" in html for cell in expected_cells)
