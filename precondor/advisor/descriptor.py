"""All that a model or the service learns of a matrix. Training and serving both call `describe`."""

from dataclasses import dataclass

from precondor.advisor.image import feature_image
from precondor.compiled.jit import Array
from precondor.matrix.canonical import Matrix
from precondor.matrix.traits import Traits

VERSION = 1


@dataclass(frozen=True)
class Descriptor:
    traits: Traits
    image: Array


def describe(matrix: Matrix) -> Descriptor:
    return Descriptor(matrix.traits, feature_image(matrix))
