"""Kobayashi's phase-field equation: simulation, and assimilation of observed fields by the adjoint method.

The names in `__all__` are the public interface; the modules are private.
"""

from precondor_stencil.assimilation import Fit, assimilate
from precondor_stencil.equation import PhaseField
from precondor_stencil.simulation import simulate

__all__ = ["Fit", "PhaseField", "assimilate", "simulate"]
