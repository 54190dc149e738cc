"""A self-tuning reinforcement-learning trading agent."""
