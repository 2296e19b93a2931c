"""The `[serve]` settings, and the checks that must pass before a port is opened."""

import ipaddress
import socket
import ssl
from typing import Annotated

from msgspec import Meta

from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Section

Port = Annotated[int, Meta(ge=0, le=65535)]  # 0 picks a free one


class ServeSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    http_port: Port = 4318
    grpc_port: Port = 4317
    grpc: bool = True
    allow_unauthenticated: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    max_body_mib: Annotated[int, Meta(ge=1, le=1024)] = 64
    maintain: bool = True
    maintain_interval_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 1.0
    # How long a span may wait in the inbox before the receiver says that it is behind.
    max_lag_seconds: Annotated[float, Meta(gt=0)] | None = None

    @property
    def lag_limit_seconds(self) -> float:
        by_default = max(60, 3 * self.maintain_interval_seconds) if self.maintain else 3600
        return self.max_lag_seconds or by_default

    @property
    def max_body_bytes(self) -> int:
        return self.max_body_mib << 20


def address_of(host: str) -> str:
    """The IP address that --host names."""
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", 0, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise TurnscopeError(
            f"The host {host} is unknown. Give --host an address, such as 127.0.0.1."
        ) from None
    return str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])


def resolve_address(config: ServeSettings, token: str | None) -> str:
    """The IP address to bind. Refuses to open the store to a network by accident."""
    address = address_of(config.host)
    if not (ipaddress.ip_address(address).is_loopback or token or config.allow_unauthenticated):
        raise TurnscopeError(
            f"On {address}, anyone on the network could write to the store. Set TURNSCOPE_TOKEN to "
            "require a bearer token, or pass --allow-unauthenticated if a proxy checks callers."
        )
    return address


def check_tls(config: ServeSettings) -> None:
    if not config.tls_cert and not config.tls_key:
        return
    if not config.tls_cert or not config.tls_key:
        raise TurnscopeError("TLS needs both --tls-cert and --tls-key.")
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(config.tls_cert, config.tls_key, password="")
    except OSError as error:
        raise TurnscopeError(
            f"Cannot use the certificate {config.tls_cert} with the key {config.tls_key}: "
            f"{error.strerror}. Give a matching pair of PEM files, with no passphrase."
        ) from None
