"""The `camu` command: argument parsing and printing."""
