"""Private: statistics, baselines, stress figures and the verdict."""
