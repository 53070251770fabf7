"""Mitigation of counts that were measured with other tools, without a sampler."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_choice, check_finite_array
from gqsim_cirq.backends.tracking_samplers import DryRun
from gqsim_cirq.circuits.template import MEASUREMENT_KEY
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.counts import BitOrder, Counts
from gqsim_cirq.estimation.estimate import check_shots, estimate, estimate_matrix
from gqsim_cirq.estimation.mitigation.fitting import ReferenceCurve
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS, resolve_auto
from gqsim_cirq.estimation.mitigation.plan import assemble_estimate
from gqsim_cirq.estimation.results import Estimate, MitigatedEstimate
from gqsim_cirq.similarity import Model

MIN_REFERENCE_COUNT = 8
_MIN_IDEAL_RANGE = 0.1


class CircuitSweep(NamedTuple):
    """The arguments of one call of `cirq.Sampler.run_sweep`."""

    circuit: cirq.Circuit
    params: cirq.Sweep
    shots: int

    def bind_circuits(self) -> list[cirq.Circuit]:
        """Returns one circuit without symbols for each point of the sweep."""
        return [cirq.resolve_parameters(self.circuit, point) for point in self.params]


class MitigationExperiment:
    """A mitigated estimate in two steps: build the circuits, and later reduce their results.

    The circuits depend only on the arguments, so another process can rebuild the experiment.

    Args:
        model: As in `estimate`.
        weights: As in `estimate`.
        xa: As in `estimate`.
        xb: As in `estimate`.
        shots: As in `estimate`, but not None.
        mitigation: As in `estimate`. For pairs, "auto" uses all twirl frames at any size, because
            its limit on the device time needs results between sweeps.
        matrix: Whether to compare every row of `xa` with every row of `xb`.

    Attributes:
        sweeps: The `(circuit, params, shots)` to run. Run each sweep's points in their order, and
            disable any compiler optimization that cancels gates.
        usage: Their `Usage`.

    Raises:
        TypeError: As in `estimate`.
        ValueError: As in `estimate`.
    """

    def __init__(
        self,
        model: Model,
        weights: ArrayLike,
        xa: ArrayLike,
        xb: ArrayLike,
        *,
        shots: int,
        mitigation: str = "auto",
        matrix: bool = False,
    ) -> None:
        sampling.check_model(model)
        check_choice("mitigation", mitigation, MITIGATIONS)
        if mitigation == "auto" and not model.similarity.measures_objects:
            mitigation = resolve_auto(model)
        # The arrays are copied, so that `reduce_results` is unaffected by later changes to them.
        arrays = {"weights": weights, "xa": xa, "xb": xb}
        self._estimate = functools.partial(
            estimate_matrix if matrix else estimate,
            model,
            *(check_finite_array(name, array).copy() for name, array in arrays.items()),
            shots=check_shots(model, shots),
            mitigation=mitigation,
        )
        self._estimate(sampler=(collector := _SweepCollector()))
        self.sweeps, self.usage = collector.sweeps, collector.usage

    def __repr__(self) -> str:
        return f"<MitigationExperiment: {len(self.sweeps)} sweeps, {self.usage}>"

    def reduce_results(self, results: Sequence[Any], *, bit_order: BitOrder = "big") -> Estimate:
        """Computes the mitigated estimate.

        Args:
            results: One item per entry of `sweeps`: a `Counts` with one circuit per point, or any
                data that `Counts` accepts, such as a list of count dictionaries or of
                `cirq.Result`. The shot counts may differ from the requested ones.
            bit_order: As in `Counts`, for the items that are not a `Counts`.

        Returns:
            The result of `estimate` or `estimate_matrix` on these shots.

        Raises:
            TypeError: An item has a form that `Counts` does not accept.
            ValueError: The number of items, circuits or bits differs from that of `sweeps`, or too
                little signal remains.
        """
        if len(results) != len(self.sweeps):
            raise ValueError(
                f"results has {len(results)} items, but must have one for each of the "
                f"{len(self.sweeps)} sweeps."
            )
        counts = [r if isinstance(r, Counts) else Counts(r, bit_order=bit_order) for r in results]
        for index, (item, sweep) in enumerate(zip(counts, self.sweeps, strict=True)):
            point_count, bit_count = len(sweep.params), len(sweep.circuit[-1].qubits)
            if (item.shape, item.bit_count) != ((point_count,), bit_count):
                raise ValueError(
                    f"results[{index}] has circuits of shape {item.shape} with {item.bit_count} "
                    f"bits, but must have {point_count} circuits with {bit_count} bits."
                )
        return self._estimate(sampler=_CountsSampler(counts))


def rescale_estimate(
    measured: Estimate, references: Estimate, ideal_values: ArrayLike
) -> MitigatedEstimate:
    """Mitigates an estimate by a curve that is fitted to your own reference circuits.

    The references should have the structure of the measured circuits, be measured among them, and
    have ideal values that span theirs.

    Args:
        measured: The unmitigated estimate, such as that of `Counts.estimate`, with any shape.
        references: The unmitigated estimate of at least 8 reference circuits.
        ideal_values: The references' ideal values, with the shape of `references`.

    Returns:
        An estimate with the shape of `measured`, and with the attributes `raw` and `fit_warning`.

    Raises:
        TypeError: `measured` or `references` is not an `Estimate`.
        ValueError: The shapes differ, there are too few references, their ideal values span less
            than 0.1, or too little signal remains.
    """
    for name, value in {"measured": measured, "references": references}.items():
        if not isinstance(value, Estimate):
            raise TypeError(
                f"{name} must be an Estimate, such as gq.Counts(data).estimate(), not a "
                f"{type(value).__name__}."
            )
    ideal = check_finite_array("ideal_values", ideal_values)
    if ideal.shape != references.value.shape:
        raise ValueError(
            f"ideal_values has shape {ideal.shape}, but references has shape "
            f"{references.value.shape}. They must be equal."
        )
    if ideal.size < MIN_REFERENCE_COUNT:
        raise ValueError(
            f"references has {ideal.size} circuits, but must have at least {MIN_REFERENCE_COUNT}."
        )
    if np.ptp(ideal) < _MIN_IDEAL_RANGE:
        raise ValueError(
            f"ideal_values spans {ideal.min():.3g} to {ideal.max():.3g}, but must span at least "
            f"{_MIN_IDEAL_RANGE} to determine a slope."
        )
    curve = ReferenceCurve(ideal.ravel(), references.value.ravel(), references.stderr.ravel() ** 2)
    values = measured.value.ravel()
    corrections = [(slice(None), curve.correct_values(values, measured.stderr.ravel() ** 2))]
    total_shots = measured.total_shots + references.total_shots
    return assemble_estimate(corrections, values, measured.shots, measured.value.shape, total_shots)


class _SweepCollector(DryRun):
    def __init__(self) -> None:
        super().__init__()
        self.sweeps: list[CircuitSweep] = []

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        self.sweeps.append(CircuitSweep(program.unfreeze(), cirq.to_sweep(params), repetitions))  # type: ignore[arg-type]
        return super().run_sweep(program, params, repetitions)


class _CountsSampler(cirq.Sampler):
    """Returns the shots of the next `Counts` from each call."""

    def __init__(self, counts: Sequence[Counts]) -> None:
        self._counts = iter(counts)

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        return [
            cirq.ResultDict(measurements={MEASUREMENT_KEY: bits.repeat(multiplicities, axis=0)})
            for bits, multiplicities in next(self._counts).entries
        ]
