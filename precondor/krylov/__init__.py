"""Private: one file per Krylov method, and the rules that stop them."""
