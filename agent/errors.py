"""The errors that isv-agent raises on purpose. The command line prints them and exits 2."""


class IsvAgentError(Exception):
    """The base of every error below. Its message names the cause."""


class DataError(IsvAgentError):
    """The bars cannot be read, or cannot be used as they are."""


class SettingsError(IsvAgentError):
    """A setting is unknown, malformed or out of bounds."""


class RunError(IsvAgentError):
    """A run's folder, checkpoint or model cannot be read or written, or the run cannot go on."""
