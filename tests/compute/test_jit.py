import runpy
import threading
from pathlib import Path

import numpy as np

from scubm_cli.compute.locks import lock_file

SOURCE = """
from scubm_cli.compute.jit import kernel

@kernel
def scale_first(values):
    return FACTOR * values[0]
"""


def load_kernel(factor):
    """Load a kernel from an unchanged source file, with `factor` as an imported constant."""
    if not (path := Path("scaling.py").absolute()).exists():
        path.write_text(SOURCE)
    return runpy.run_path(str(path), {"FACTOR": factor}, "__main__")["scale_first"]


def test_the_cache_serves_a_kernel_until_an_imported_constant_changes():
    kernels = [load_kernel(factor) for factor in (2, 2, 3)]
    assert [kernel(np.ones(1)) for kernel in kernels] == [2, 2, 3]
    assert [bool(kernel.stats.cache_hits) for kernel in kernels] == [False, True, False]


def test_each_new_type_waits_for_another_job_that_is_compiling():
    scale_first = load_kernel(2)
    scale_first(np.ones(1))
    thread = threading.Thread(target=scale_first, args=[np.ones(1, np.int16)])
    with lock_file(Path(scale_first.stats.cache_path, "compile.lock")):
        thread.start()
        thread.join(1)
        assert len(scale_first.signatures) == 1
    thread.join()
    assert len(scale_first.signatures) == 2


def test_the_cache_is_invalidated_when_an_imported_helper_changes():
    Path("caller.py").write_text(SOURCE.replace("FACTOR", "get_factor()"))
    results = []
    for factor in (2, 3):
        source = f"from scubm_cli.compute.jit import helper\n@helper\ndef get_factor():\n    return {factor}\n"
        Path("factor.py").write_text(source)
        imported = {"get_factor": runpy.run_path("factor.py", run_name="__main__")["get_factor"]}
        results.append(runpy.run_path("caller.py", imported, "__main__")["scale_first"](np.ones(1)))
    assert results == [2, 3]
