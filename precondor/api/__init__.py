"""Private: the public functions and classes, which check their arguments and hand them to the solve loop."""
