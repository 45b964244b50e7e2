"""Private: the canonical CSR form, and what can be learnt from its entries."""
