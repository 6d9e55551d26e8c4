"""Speaker clusters, UBM sets, speaker models and their scores."""

WARPS = tuple(round(0.8 + 0.02 * step, 2) for step in range(21))  # The grid in Section 2 of the SC-UBM paper.
