"""Puts new values into a matrix, given in the order in which the caller's own sparse format stored them."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.sparse import Rows, csr_of
from precondor.errors import InputError
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix, as_array

_WITH_AN_ORDER = ("csr", "csc", "coo", "bsr")


class StoredOrder:
    def __init__(self, A: Any, matrix: Matrix) -> None:
        self._format = getattr(A, "format", "dense")
        self._starts, self._columns, self._n = matrix.rows.starts, matrix.rows.columns, matrix.n
        is_canonical = self._format == "csr" and not matrix.sorted_here
        has_order = self._format in _WITH_AN_ORDER
        self._places = np.array(A.tocoo(copy=False).coords) if has_order and not is_canonical else None

    def filled(self, values: Any) -> Any:
        """In CSR."""
        if self._format not in _WITH_AN_ORDER:
            raise InputError(f"The first A was {self._format}, whose values have no order. Pass the new matrix itself.")
        values = as_array(values, "values").ravel()
        count = len(self._columns) if self._places is None else self._places.shape[1]
        if len(values) != count:
            raise InputError(f"There are {len(values):,} values, but the first A stored {count:,}.")
        summed = values if self._places is None else self._summing @ values
        return csr_of(Rows(self._starts, self._columns, summed), self._n)

    @cached_property
    def _summing(self) -> Any:
        """Takes each value to its entry, and adds up repeats."""
        assert self._places is not None
        rows, columns = self._places.astype(np.int64)
        entries = np.unique(rows * self._n + columns, return_inverse=True)[1]
        return sp.csr_array((np.ones(len(entries)), (entries, np.arange(len(entries)))))
