"""Private: reading files, features, folds and synthetic markets."""
