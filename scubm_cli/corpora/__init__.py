"""Conversion of corpora, as distributed, to data directories and a trial list; and consistency checks."""
