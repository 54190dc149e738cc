"""Private: the CPU twin of each kernel, which is both the CPU's training loop and the kernels' oracle.

A twin is a plain loop over one member's lanes or rows, compiled by numba. The networks work on the
vectors of `simd.py`, a tile of rows at a time, and nothing is allocated but on the stack.
The networks compute in float32. The accounts compute in float64, and are stored in float32.

numba compiles a function again for each type of its arguments, and for each constant that it is given.
Hence the casts such as `float64(...)` and `np.int64(c.SHORT)`.
"""
