"""One module for each kind of system, and one function for each system. Only these import the application packages."""
