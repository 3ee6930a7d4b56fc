"""Which sampler draws a model's sweeps."""

from numba.extending import is_jitted

from qbound.core.mdp import SparseMDP
from qbound.simulators.compiled import CompiledSampler
from qbound.simulators.functions import FunctionSampler
from qbound.simulators.model import Model
from qbound.simulators.sweeps import Sampler
from qbound.simulators.tabular import TableSampler
from qbound.simulators.vectorized import VectorSampler


def sampler_of(model: Model, common: bool = False) -> Sampler:
    """The fastest that the model allows."""
    if isinstance(model, SparseMDP):
        return TableSampler.of(model, common)
    if model._vectorized:
        return VectorSampler(model, common)
    return (CompiledSampler if is_jitted(model._step) else FunctionSampler)(model, common)
