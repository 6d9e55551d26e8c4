"""Run the bash script in argv[1], and print its wall seconds, CPU seconds and peak MB.

This is a process of its own because a child inherits its parent's peak RSS. It adopts orphaned descendants, such as a
recipe's resident runner, whose resource usage would otherwise be charged to init.
"""

import ctypes
import os
import resource
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def main() -> int:
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        raise OSError("prctl(PR_SET_CHILD_SUBREAPER) failed, so the CPU time of orphans cannot be measured.")
    start_time = time.perf_counter()
    status = os.spawnvp(os.P_WAIT, "bash", ["bash", "-eo", "pipefail", "-c", sys.argv[1]])
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print("\n", time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    return status


if __name__ == "__main__":
    sys.exit(main())
