"""Completes an ExportConfig from the environment: where spans go, and how soon."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from turnscope_agent.export.config import Credential, ExportConfig
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings

_TRACES_PATH = "/v1/traces"
_GRPC_PORT = 4317
_OTEL = ("OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_")
# Each platform stops or throttles the CPU between requests, and loses its disk with the instance.
_SERVERLESS = {
    "GOOGLE_CLOUD_AGENT_ENGINE_ID": "Agent Engine",
    "K_SERVICE": "Cloud Run",
    "AWS_LAMBDA_FUNCTION_NAME": "AWS Lambda",
}
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")
_HEADER_VALUE = re.compile(r"[\x20-\x7e]*")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: SplitResult  # its scheme is http or https, for gRPC too
    is_grpc: bool
    headers: Mapping[str, str] = field(repr=False)
    credential: Credential | None = field(repr=False)
    certificate: Path | None
    client_identity: tuple[Path, Path] | None  # a certificate chain and its key, for mutual TLS
    is_compressed: bool
    timeout: float

    @property
    def address(self) -> str:
        return self.url.netloc.rpartition("@")[2]

    def __str__(self) -> str:
        """Without the password or query, which may be secrets."""
        if self.is_grpc:
            return f"{self.url.scheme.replace('http', 'grpc')}://{self.address}"
        return f"{self.url.scheme}://{self.address}{self.url.path}"


def is_switched_off() -> bool:
    is_sdk_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    return is_sdk_disabled or _flag("TURNSCOPE_ENABLED") is False


def serverless_platform() -> str | None:
    return next((name for key, name in _SERVERLESS.items() if os.environ.get(key)), None)


def flushes_each_turn(config: ExportConfig) -> bool:
    if config.flush_each_turn is not None:
        return config.flush_each_turn
    stated = _flag("TURNSCOPE_FLUSH_EACH_TURN")
    return serverless_platform() is not None if stated is None else stated


def spill_folder(config: ExportConfig) -> Path | None:
    named = config.spill_dir or os.environ.get("TURNSCOPE_SPILL_DIR")
    return Path(named).expanduser().absolute() if named else None


def target(config: ExportConfig, settings: Settings) -> Endpoint | str:
    """An endpoint, or a store's location."""
    if config.endpoint:
        return _endpoint(config, "`endpoint`", config.endpoint, ("TURNSCOPE_",))
    if not config.store:
        # The other variables of the app's own tracing apply only along with its endpoint: they
        # may hold another backend's key.
        sources: list[tuple[str, ...]] = [("TURNSCOPE_",)]
        if not os.environ.get("TURNSCOPE_STORE"):
            sources.append(_OTEL)
        for prefixes in sources:
            if found := _variable(prefixes, "ENDPOINT"):
                return _endpoint(config, *found, prefixes)
    location = settings.store_location(config.store)
    if location.lower().startswith(("http://", "https://", "grpc://", "grpcs://")):
        raise TurnscopeError(
            "The store is the address of a server. Give it as `endpoint` or TURNSCOPE_ENDPOINT."
        )
    # Absolute, because the app may change its directory later.
    return location if "://" in location else str(Path(location).expanduser().absolute())


def checked_headers(headers: Mapping[str, str], source: str) -> dict[str, str]:
    """What both HTTP and gRPC can carry. A fault never quotes a header, which may be a secret."""
    checked = {}
    for position, (name, value) in enumerate(headers.items(), 1):
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name := name.strip().lower()):
            raise TurnscopeError(
                f"Header {position} of {source} has a bad name. Use letters, digits and hyphens."
            )
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value := value.strip()):
            raise TurnscopeError(f"The header {name} of {source} must be one line of ASCII text.")
        checked[name] = value
    return checked


def _endpoint(config: ExportConfig, source: str, text: str, prefixes: tuple[str, ...]) -> Endpoint:
    def choice(name: str, *allowed: str) -> str | None:
        given = getattr(config, name)
        found = (f"`{name}`", given) if given else _variable(prefixes, name.upper())
        value = found and str(found[1]).lower()  # the specification ignores case
        if found and value not in allowed:
            raise TurnscopeError(f"{found[0]} is {found[1]!r}. Use {' or '.join(allowed)}.")
        return value

    # A receiver of http/json takes protobuf on the same port.
    protocol = choice("protocol", "http/protobuf", "grpc", "http/json")
    has_grpc_port = protocol is None and text.endswith(f":{_GRPC_PORT}")
    if "://" not in text and (protocol == "grpc" or has_grpc_port):
        insecure = _variable(prefixes, "INSECURE")
        text = f"{'http' if insecure and insecure[1].lower() == 'true' else 'https'}://{text}"
    url = _parse_url(text, source)
    is_grpc = url.scheme.startswith("grpc") or protocol == "grpc"
    is_grpc |= protocol is None and url.port == _GRPC_PORT
    url = url._replace(scheme=url.scheme.replace("grpc", "http"))
    if source != "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT":  # which the specification takes as it is
        url = url._replace(path=url.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH)
    return Endpoint(
        url=url,
        is_grpc=is_grpc,
        headers=_variable_headers(prefixes) | checked_headers(config.headers or {}, "`headers`"),
        credential=config.credential,
        certificate=_pem_file(config.certificate, prefixes, "certificate"),
        client_identity=_client_identity(prefixes),
        is_compressed=choice("compression", "gzip", "none", "deflate") in ("gzip", "deflate"),
        timeout=config.request_timeout,
    )


def _parse_url(text: str, source: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if url.scheme in ("http", "https", "grpc", "grpcs") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise TurnscopeError(
        f"{source} is not the address of an OTLP receiver. "
        "Write it like http://localhost:4318 or grpc://localhost:4317."
    )


def _variable_headers(prefixes: tuple[str, ...]) -> dict[str, str]:
    headers = {}
    if token := _variable(prefixes, "TOKEN"):
        headers = checked_headers({"authorization": f"Bearer {token[1]}"}, token[0])
    if found := _variable(prefixes, "HEADERS"):
        source, text = found
        pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise TurnscopeError(f"{source} is malformed. Write it like name=value,other=value.")
        headers |= checked_headers({unquote(k): unquote(v) for k, _, v in pairs}, source)
    return headers


def _pem_file(given: object, prefixes: tuple[str, ...], name: str) -> Path | None:
    found = (f"`{name}`", str(given)) if given else _variable(prefixes, name.upper())
    if not found:
        return None
    path = Path(found[1]).expanduser().absolute()
    if not path.is_file():
        raise TurnscopeError(f"{found[0]} names {path}, which is not a file. Give a PEM file.")
    return path


def _client_identity(prefixes: tuple[str, ...]) -> tuple[Path, Path] | None:
    chain, key = (_pem_file(None, prefixes, f"client_{each}") for each in ("certificate", "key"))
    if key and not chain:
        raise TurnscopeError(f"A client key needs {prefixes[-1]}CLIENT_CERTIFICATE too. Set it.")
    return (chain, key or chain) if chain else None


def _variable(prefixes: tuple[str, ...], suffix: str) -> tuple[str, str] | None:
    """The name and value of the first such variable that is set."""
    for prefix in prefixes:
        if value := os.environ.get(prefix + suffix, "").strip():
            return prefix + suffix, value
    return None


def _flag(name: str) -> bool | None:
    value = os.environ.get(name, "").strip().lower()
    if value and value not in _FLAGS:
        raise TurnscopeError(f"{name} is {value!r}. Set it to true or false.")
    return _FLAGS.get(value)
