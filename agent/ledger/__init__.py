"""Private: the fifth stage. Fills, costs and equity of the one account, and the records made of them."""
