"""Private: sweep files and their local and Ray drivers."""
