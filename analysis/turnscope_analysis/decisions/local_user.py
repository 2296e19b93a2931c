"""The name under which a decision is logged when no login gives one."""

import getpass
import os


def local_user() -> str:
    try:
        return os.environ.get("TURNSCOPE_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return "unknown"
