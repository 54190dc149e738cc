"""Private: small modules that read signals from the ISV and write their outputs to it."""
