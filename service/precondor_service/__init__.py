"""Private: the HTTP service. Start it with `precondor serve`."""
