"""Private: a study from settings to results, and the folder that keeps it."""
