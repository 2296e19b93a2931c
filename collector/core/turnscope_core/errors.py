"""The error that users are meant to read."""


class TurnscopeError(Exception):
    """A fault that the user can fix. The message names the cause, then the next step."""


class NotInstalledError(TurnscopeError, ImportError):
    """What was asked for is not in this installation. The message says what to install."""
