"""The notebook display of models. Every string is HTML-escaped."""

from collections.abc import Mapping

import cirq

_MAX_DIAGRAM_OPERATIONS = 400


def render_model(heading: str, rows: Mapping[str, object], circuit: cirq.AbstractCircuit) -> str:
    """Returns an HTML table of `rows`, and a collapsed diagram of `circuit` unless it is large."""
    # These import Jinja and Matplotlib, which only a notebook needs.
    import pandas as pd

    from gqsim_cirq._utils.html import Section, render_sections

    table = pd.DataFrame({"Property": list(rows), "Value": list(map(str, rows.values()))})
    html = render_sections([Section(heading, [table])])
    if sum(map(len, circuit)) > _MAX_DIAGRAM_OPERATIONS:
        return html
    return f"{html}<details><summary>Circuit</summary>{circuit._repr_html_()}</details>"
