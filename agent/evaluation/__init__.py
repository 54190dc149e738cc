"""Private: backtests, statistics, the report and prediction."""
