"""Private: reads matrices and right-hand sides from the files that people have."""
