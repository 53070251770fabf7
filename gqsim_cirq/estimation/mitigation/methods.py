"""The names of the mitigation methods. They use only the sampler's results, never a noise model."""

from collections.abc import Sequence

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.compiler import variants
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation.mitigation import mirror, readout, references
from gqsim_cirq.estimation.mitigation.extrapolation import FOLD_FACTORS
from gqsim_cirq.estimation.mitigation.folding import FoldingPlan
from gqsim_cirq.estimation.mitigation.interleaving import InterleavedPlan
from gqsim_cirq.estimation.mitigation.plan import MethodPlan
from gqsim_cirq.estimation.mitigation.rescaling import RescalingPlan
from gqsim_cirq.estimation.mitigation.time_limit import limit_device_time
from gqsim_cirq.similarity import Model

_METHODS = ("readout", "rescale", "zne", "interleave", "mirror")
MITIGATIONS = ("auto", *_METHODS, *(f"twirl+{method}" for method in _METHODS))


def plan_mitigation(model: Model, name: str, pair_count: int, shots: int | None) -> MethodPlan:
    """Fixes the circuits and shot counts of one mitigated estimate of pairs.

    Raises:
        ValueError: `name` is unknown, or does not apply to `model`.
    """
    check_choice("mitigation", name, MITIGATIONS)
    method = (resolve_auto(model) if name == "auto" else name).removeprefix("twirl+")
    factors = FOLD_FACTORS if method == "zne" else (1,)
    folds = [list_frames(model, name, factor) for factor in factors]
    if method in ("readout", "zne"):
        return FoldingPlan(model, folds, pair_count, shots)
    if method == "rescale":
        return RescalingPlan(folds[0], pair_count, shots)
    if uses_mirrors := method == "mirror":
        mirror.get_product_circuit(model.similarity)
    plan = InterleavedPlan(tuple(folds[0]), pair_count, shots, uses_mirrors)
    return limit_device_time(plan, model) if name == "auto" else plan


def resolve_recorded_name(model: Model, name: str | None, adapter: SamplerAdapter) -> str | None:
    """Returns what "auto" was in release 0.3.0, if that release recorded it for this circuit.

    A rerun then requests the stored sweeps, and does not submit them again.
    """
    similarity = model.similarity
    if name != "auto" or adapter.recorder is None or model.copy_count > 1:
        return name
    if similarity.measures_objects or similarity.max_bit_flips or not similarity.scorer.is_binary:
        return name
    is_compiled = isinstance(model, CompiledSimilarity)
    has_cz_gates = isinstance(model, CompiledSimilarity) and model.device.gate == "cz"
    prefix = "twirl+" if has_cz_gates else ""
    # Each method is recognized by its calibration sweep.
    if references.count_simulated_qubits(similarity) <= references.MAX_NARROW_QUBITS:
        recorded_name = f"{prefix}rescale"
        is_recorded = adapter.has_version_1_sweep(
            lambda: list_frames(model, recorded_name)[0].template.circuit,
            references.REFERENCE_COUNT,
        )
    else:
        recorded_name = f"{prefix}zne"
        is_recorded = is_compiled and adapter.has_version_1_sweep(
            lambda: readout.build_calibration_circuit(model).circuit, 2
        )
    return recorded_name if is_recorded else name


def list_frames(model: Model, name: str, fold: int = 1) -> Sequence[Model]:
    """Returns the equivalent circuits that the mitigation `name` averages over at a fold factor.

    Raises:
        ValueError: Twirling or folding is required, but `model` is not compiled.
    """
    if isinstance(model, CompiledSimilarity | TiledSimilarity):
        is_twirled = name == "auto" or name.startswith("twirl+")
        return variants.get_cached_variants(model, fold=fold, twirl=is_twirled)
    if fold > 1 or name.startswith("twirl+"):
        raise ValueError(
            f"mitigation={name!r} requires native gates, but model is not compiled. Compile "
            "the model first, with gq.compile_for(model, device)."
        )
    return [model]


def resolve_auto(model: Model) -> str:
    """Returns the first mitigation that applies to a pair model, from the fewest assumptions."""
    prefix = "" if model is model.similarity else "twirl+"
    if references.can_simulate_references(model.similarity):
        return f"{prefix}interleave"
    return prefix + ("zne" if mirror.find_product_circuit(model.similarity) is None else "mirror")
