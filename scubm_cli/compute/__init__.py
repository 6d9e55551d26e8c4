"""SIMD primitives, JIT compilation, threads and file locks."""
