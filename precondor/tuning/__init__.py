"""Parameter search, for systems that are solved many times."""
