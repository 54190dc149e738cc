"""`compare`: which of several runs is the best, and whether that is more than luck."""
