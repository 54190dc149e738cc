"""Private: the CPU twin of each kernel, which is both the CPU's training loop and the kernels' oracle.

A twin is a plain loop over one member's lanes or rows, compiled by numba. Matrix products are BLAS's.
The networks compute in float32, and the accounts in float64.
"""
