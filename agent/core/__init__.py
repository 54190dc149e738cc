"""Private: the shapes, networks and records that training, the kernels and their twins share."""
