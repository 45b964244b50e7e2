"""Private: downloads matrices, labels them, and trains and scores models. Use it through the command."""
