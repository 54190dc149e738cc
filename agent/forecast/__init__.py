"""Private: the third stage. The models, which all turn features into a `Forecast`."""
