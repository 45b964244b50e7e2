"""Puts new values into a matrix, given in the order in which the caller's own sparse format stored them."""

import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, csr_of
from precondor.errors import InputError
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix, as_array, as_matrix


class StoredOrder:
    """`pattern` has the sorted rows, without values. `count` is the number of values that A stores."""

    FORMATS = ("csr", "csc", "coo", "bsr")

    def __init__(self, A: Any, matrix: Matrix) -> None:
        self._format, self.n = getattr(A, "format", "dense"), matrix.n
        self.pattern = matrix.rows._replace(values=np.empty(0))
        is_canonical = self._format == "csr" and not matrix.sorted_here
        has_order = self._format in self.FORMATS
        self._places = np.array(A.tocoo(copy=False).coords) if has_order and not is_canonical else None
        self.count = matrix.nnz if self._places is None else self._places.shape[1]

    @classmethod
    def of_pattern(cls, A: Any) -> Self:
        """Whatever A's values are."""
        ones = copy.copy(A)
        ones.data = np.ones(A.data.shape)
        return cls(ones, as_matrix(ones, copy=True))

    def filled(self, values: Any) -> Any:
        """In CSR."""
        if self._format not in self.FORMATS:
            raise InputError(f"The first A was {self._format}, whose values have no order. Pass the new matrix itself.")
        return csr_of(Rows(*self.pattern[:2], self.summed(as_array(values, "values").ravel())), self.n)

    def summed(self, values: Array) -> Array:
        """Along the last axis: in the order of `pattern`, with repeats added up."""
        if values.shape[-1] != self.count:
            raise InputError(f"There are {values.shape[-1]:,} values, but the first A stored {self.count:,}.")
        return values if self._places is None else np.asarray(self._summing @ values.T).T

    @cached_property
    def _summing(self) -> Any:
        assert self._places is not None
        rows, columns = self._places.astype(np.int64)
        entries = np.unique(rows * self.n + columns, return_inverse=True)[1]
        shape = len(self.pattern.columns), len(entries)
        return sp.csr_array((np.ones(len(entries)), (entries, np.arange(len(entries)))), shape=shape)
