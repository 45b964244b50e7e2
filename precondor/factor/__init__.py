"""Private: what factorisations are made of. Orders, matchings, elimination and substitution."""
