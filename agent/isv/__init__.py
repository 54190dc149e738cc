"""Private: the slot table, and the row that a member starts from."""
