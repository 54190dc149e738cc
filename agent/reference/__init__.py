"""Private: the PyTorch twin of each kernel, which is the CPU path and the kernels' oracle."""
