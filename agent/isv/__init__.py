"""Private: the slot table, its starting values and the reset registry."""
