"""Sweeps: a search over settings, and one test of its winner on sealed bars."""
