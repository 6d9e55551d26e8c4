"""Reads and writes audio, lists and archives. No other package imports h5py."""
