"""Plots the placement of a compiled circuit on its device."""

import collections
import itertools
from typing import Any, cast

import cirq
import matplotlib
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy.spatial import distance

from gqsim_cirq._utils.plotting import create_figure, get_colours
from gqsim_cirq.compiler.compiled import CompiledEmbedding, CompiledSimilarity
from gqsim_cirq.compiler.coupling_map import CouplingMap
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.devices import TWO_QUBIT_GATES, Device

_MAX_NARROW_QUBITS = 110
# Markers have their full size where adjacent qubits are this far apart, and shrink below it.
_FULL_SIZE_SPACING_POINTS = 22
_MIN_LABELLED_SCALE = 0.6
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def plot_placement(
    model: CompiledSimilarity | CompiledEmbedding | TiledSimilarity, *, ax: Axes | None = None
) -> Figure:
    """Plots a model's qubits on its device, with the couplers shaded by calibrated error.

    A used qubit shows its logical index, and a used coupler its number of two-qubit gates. Labels
    that would be too small to read are omitted.

    Args:
        model: The result of `compile_for` or `tile`. Each copy has a separate color.
        ax: The Matplotlib axes to draw on. By default, a new figure.

    Returns:
        The figure.

    Raises:
        TypeError: `model` is not compiled, or `ax` is not an `Axes`.
    """
    if not isinstance(model, CompiledSimilarity | CompiledEmbedding | TiledSimilarity):
        raise TypeError(f"model must be the result of gq.compile_for or gq.tile, not {model!r}.")
    device = model.device
    if ax is None:
        # A heavy-hex lattice has about 25 qubits across, where Willow has 15.
        panel_size = (12.0, 6.0) if len(device.graph) > _MAX_NARROW_QUBITS else (7.4, 5.2)
        _, (ax,) = create_figure(panel_size=panel_size)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be a Matplotlib Axes, not {ax!r}.")
    positions = _compute_positions(device.graph)
    points = np.array(list(positions.values()))
    spacing = min(distance.pdist(points), default=1.0)
    limits = np.array([points.min(axis=0) - spacing / 2, points.max(axis=0) + spacing / 2])
    spacing_points = spacing * np.min(ax.bbox.size / np.ptp(limits, axis=0)) * 72 / ax.figure.dpi
    scale = min(1.0, spacing_points / _FULL_SIZE_SPACING_POINTS)
    _draw_device(ax, device, positions, scale)
    copies = model.copies if isinstance(model, TiledSimilarity) else [model]
    for copy, color in zip(copies, itertools.cycle(get_colours()), strict=False):
        _draw_circuit(ax, copy, positions, scale, color)
    ax.set(aspect="equal", xlabel="column", ylabel="row", xlim=limits[:, 0], ylim=limits[::-1, 1])
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    if device.google is None:
        ax.set_axis_off()
    return cast(Figure, ax.get_figure(root=True))


def _draw_device(ax: Axes, device: Device, positions: dict[Any, np.ndarray], scale: float) -> None:
    coupling_map, background = CouplingMap(device), ax.get_facecolor()
    colormap = LinearSegmentedColormap.from_list(
        "errors", [matplotlib.rcParams["axes.facecolor"], matplotlib.rcParams["text.color"]]
    )
    index_pairs = np.argwhere(np.triu(coupling_map.adjacency))
    segments = [[positions[coupling_map.qubits[k]] for k in pair] for pair in index_pairs]
    width = 0.5 if _is_dense(device.graph) else 2.5
    couplers = LineCollection(segments, linewidths=width * scale, zorder=1)
    if device.calibration is None:
        couplers.set_color(colormap(0.15))
    else:
        errors = [100 * (coupling_map.errors.two_qubit_gate[a, b] or 1e-6) for a, b in index_pairs]
        # The scale starts below the lowest error, whose coupler would otherwise be invisible.
        couplers.set(array=errors, cmap=colormap, norm=LogNorm(0.6 * min(errors), max(errors)))
        label = f"{device.gate} Pauli error (%)"
        colorbar = ax.figure.colorbar(couplers, ax=ax, shrink=0.7, label=label)
        colorbar.ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        colorbar.minorticks_off()
    ax.add_collection(couplers)
    x, y = np.transpose(list(positions.values()))
    ax.scatter(x, y, s=45 * scale**2, color=background, edgecolors=colormap(0.4), linewidths=scale)


def _draw_circuit(
    ax: Any,
    model: CompiledSimilarity | CompiledEmbedding,
    positions: dict[Any, np.ndarray],
    scale: float,
    color: Any,
) -> None:
    gate_counts = collections.Counter(
        tuple(sorted(operation.qubits))
        for operation in model.template.circuit.all_operations()
        if operation.gate == TWO_QUBIT_GATES[model.device.gate]
    )
    label_box = {"boxstyle": "round,pad=0.1", "facecolor": ax.get_facecolor(), "linewidth": 0}
    text_style = {"ha": "center", "va": "center_baseline", "visible": scale >= _MIN_LABELLED_SCALE}
    for (a, b), count in gate_counts.items():
        start, end = positions[a], positions[b]
        ax.plot(*np.transpose([start, end]), "-", color=color, linewidth=3 * scale, zorder=2)
        ax.text(*(start + end) / 2, count, size=7 * scale, bbox=label_box, **text_style)
    index_color = "black" if np.dot(to_rgb(color), _LUMA_WEIGHTS) > 0.6 else "white"
    for logical_qubit, qubit in model.qubits_before.items():
        x, y = positions[qubit]
        ax.scatter(x, y, s=190 * scale**2, color=color, linewidths=0, zorder=3)
        ax.text(x, y, logical_qubit, color=index_color, size=8 * scale, **text_style)


def _is_dense(graph: nx.Graph[Any]) -> bool:
    return graph.size() > 2 * len(graph)


def _compute_positions(graph: nx.Graph[Any]) -> dict[Any, np.ndarray]:
    qubits = sorted(graph)
    if _is_dense(graph):
        angles = np.linspace(0, 2 * np.pi, len(qubits), endpoint=False)
        return dict(zip(qubits, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    if all(isinstance(qubit, cirq.GridQubit) for qubit in qubits):
        return {qubit: np.array([qubit.col, qubit.row]) for qubit in qubits}
    return dict(nx.kamada_kawai_layout(graph, pos=nx.spectral_layout(graph)))
