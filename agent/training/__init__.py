"""Private: the tick, the trainer, populations, snapshots, resets and diagnostics."""
