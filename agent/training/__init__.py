"""Private: the tick, the trainer, checkpoints and diagnostics."""
