"""Private: the fourth stage. From a forecast to target weights, and the rule that turns those into orders."""
