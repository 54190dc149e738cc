"""Private: storage, folders, checkpoints, CSV, number formats, progress and interrupts."""
