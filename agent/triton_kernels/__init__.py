"""Private: the GPU path. No other package imports Triton."""
