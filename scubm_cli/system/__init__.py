"""A trained system as an object: it is exported from an experiment, and enrols, verifies and identifies."""
