"""Diagonal Gaussian mixtures, their training and their adaptation."""

BEAM = 10.0  # Components more than this many nats below a frame's best component get a posterior of 0.
TASK_FRAMES = 16384  # Frames in each thread-pool task.
MIN_WEIGHT = 1e-37  # Replaces a zero weight, which has no logarithm.
