"""Private: follows a ranking. Sets up, iterates, verifies and moves on."""
