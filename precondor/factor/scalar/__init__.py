"""L·D·U with diagonal pivots, entry by entry, for factors that are too sparse for panels."""
