"""Print the CPU seconds of SIDEKIT's E-step in float32, on the .npz file in argv[1]. It needs SIDEKIT's own Python."""

import sys
import time
import timeit
from unittest.mock import MagicMock

import numpy as np

CHUNK_FRAMES = 5000


def main() -> None:
    # Its neural networks and audio readers are not needed, and it predates numpy 2 and the removal of audioop.
    sys.modules["sidekit.nnet"] = sys.modules["audioop"] = MagicMock()
    np.in1d, np.lib.pad, np.int = np.isin, np.pad, int
    from sidekit import Mixture

    inputs = np.load(sys.argv[1])
    ubm = Mixture()
    accumulator = Mixture()
    ubm.w, ubm.mu, ubm.invcov = inputs["weights"], inputs["means"], 1 / inputs["variances"]
    ubm._compute_all()
    for name in ("w", "mu", "invcov", "A", "cst", "det"):
        setattr(ubm, name, getattr(ubm, name).astype(np.float32))
        setattr(accumulator, name, np.zeros_like(getattr(ubm, name)))
    frames = inputs["frames"]

    def run_estep() -> None:
        for offset in range(0, len(frames), CHUNK_FRAMES):
            ubm._expectation(accumulator, frames[offset : offset + CHUNK_FRAMES])

    print(min(timeit.repeat(run_estep, timer=time.process_time, repeat=3, number=1)))


if __name__ == "__main__":
    main()
