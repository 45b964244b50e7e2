"""Private: what every compiled kernel shares."""
