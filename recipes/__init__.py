"""The scripts that build the starter model. docs/training.md has the whole procedure."""
