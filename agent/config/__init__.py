"""Private: the settings, from their defaults, a YAML file and `section.key` overrides."""

from agent.config.config import Config
from agent.config.sources import resolve, to_yaml

__all__ = ["Config", "resolve", "to_yaml"]
