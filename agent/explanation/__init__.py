"""`explain`: why a result is what it is, from the same study with one thing changed at a time."""
