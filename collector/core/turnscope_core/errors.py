"""The error that users are meant to read."""


class TurnscopeError(Exception):
    """A fault that the user can mend. The message names the cause, then the next step."""
