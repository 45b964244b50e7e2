"""Private: the `precondor` command. One file for each subcommand, with heavy imports deferred."""
