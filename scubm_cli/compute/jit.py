"""JIT decorators. Each kernel compiles once, even in a read-only installation or with concurrent jobs."""

import os
import tempfile
import threading
import zlib
from collections.abc import Callable
from numbers import Number
from pathlib import Path
from typing import Any

import numba
from numba.extending import is_jitted

from scubm_cli.compute.locks import lock_file

_compile_lock = threading.Lock()

# Decorators for functions that kernels call. `inline` disables reference counting, so passing an array is free.
inline = numba.njit(forceinline=True, error_model="numpy", _nrt=False)
helper = numba.njit(error_model="numpy")  # For functions that allocate arrays.


def _create_private_cache_directory() -> str:
    directory = Path(tempfile.gettempdir(), f"scubm-kernels-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    # Cached kernels are code, so a directory that another user can write to is never used.
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return str(directory) if is_private else tempfile.mkdtemp()


def _hash_dependencies(function: Callable[..., Any]) -> int:
    """Return a checksum of the constants and JIT code that `function` imports, which numba's cache does not track."""
    constants = {name: value for name, value in function.__globals__.items() if isinstance(value, Number)}
    paths = {value.py_func.__code__.co_filename for value in function.__globals__.values() if is_jitted(value)}
    paths.discard(function.__code__.co_filename)
    sources = [Path(path).read_bytes() for path in (Path(__file__).with_name("simd.py"), *sorted(paths))]
    return zlib.crc32(b"".join(sources) + repr(constants).encode())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call with each set of types, or load it from disk. It runs without the GIL."""
    function.__qualname__ += f"_{_hash_dependencies(function):x}"  # Numba names the cache files after it.
    jit = numba.njit(cache=True, nogil=True, error_model="numpy")
    try:
        compiled = jit(function)
    except RuntimeError:  # Neither the package nor the home directory is writable.
        numba.config.CACHE_DIR = _create_private_cache_directory()
        compiled = jit(function)
    compile_unlocked = compiled.compile

    def compile_locked(types: Any) -> Any:
        with _compile_lock:
            compiled.targetctx.refresh()  # Numba's slow initialisation, kept outside the file lock.
            with lock_file(Path(compiled.stats.cache_path, "compile.lock")):
                return compile_unlocked(types)

    compiled.compile = compile_locked
    return compiled
