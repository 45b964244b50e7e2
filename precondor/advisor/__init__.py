"""Private: from a matrix to a descriptor, and from that to a ranking."""
