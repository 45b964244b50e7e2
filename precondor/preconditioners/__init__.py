"""Private: one file per preconditioner, and the table that names them."""
