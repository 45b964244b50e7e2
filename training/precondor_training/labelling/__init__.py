"""Times every candidate on every matrix."""
