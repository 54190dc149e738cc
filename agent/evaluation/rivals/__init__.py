"""Private: the baselines that learn or follow a rule."""
