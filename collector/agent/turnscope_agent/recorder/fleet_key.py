"""The key of the hashes that compare one turn with another. It never leaves the process."""

import os
from hashlib import blake2b
from typing import NamedTuple

from turnscope_agent.faults import warn_once

SECRET_VARIABLE = "TURNSCOPE_FLEET_SECRET"
_SHORTEST_SECRET = 16
# Drawn on import, so that the workers which a server forks share it.
_PROCESS_KEY = os.urandom(32)


class FleetKey(NamedTuple):
    key: bytes
    is_shared: bool  # with other processes, through the secret

    def __repr__(self) -> str:
        return f"FleetKey(is_shared={self.is_shared})"


def load_fleet_key() -> FleetKey:
    # A secret that is mounted from a file often ends in a newline on some machines only.
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    if secret and len(secret) < _SHORTEST_SECRET:
        warn_once(
            f"turnscope ignores {SECRET_VARIABLE}, because a reader of the store could guess a "
            f"secret of under {_SHORTEST_SECRET} characters. Make one with `openssl rand -hex 32`."
        )
    if len(secret) < _SHORTEST_SECRET:
        return FleetKey(_PROCESS_KEY, is_shared=False)
    return FleetKey(blake2b(os.fsencode(secret), digest_size=32).digest(), is_shared=True)
