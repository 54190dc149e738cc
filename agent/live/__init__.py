"""Private: a trained model put to use, on a file, on a live feed or in another runtime."""
