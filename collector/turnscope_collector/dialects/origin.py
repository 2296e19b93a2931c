"""Where a span came from: its service, environment, release and labels."""

from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from turnscope_collector.dialects.columns import AttributeColumns, convert, group_rows
from turnscope_collector.settings import Section

_Keys = str | tuple[str, ...]
_DEFAULT_KEYS = {
    "service": ("service.name", "faas.name"),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "release": ("service.version", "faas.version"),
    "session_id": (),
    "user_id": (),
}
LABEL_PREFIX = "turnscope.label."


class AttributeSettings(Section, frozen=True):
    """`[attributes]`: the span or resource attributes to read before the usual ones."""

    service: _Keys = ()
    environment: _Keys = ()
    release: _Keys = ()
    session_id: _Keys = ()
    user_id: _Keys = ()
    labels: dict[str, _Keys] = msgspec.field(default_factory=dict)


class Origins:
    def __init__(self, resources: pa.Array, attributes: AttributeColumns) -> None:
        encoded = resources.fill_null("{}").dictionary_encode()
        self._resources: list[dict[str, Any]] = [
            msgspec.json.decode(text) for text in encoded.dictionary.to_pylist()
        ]
        self._resource_of_row = encoded.indices
        self._attributes = attributes

    def read(self, keys: _Keys) -> pa.Array | None:
        """The first key that has a value, on the span or else on its resource."""
        found = []
        for key in (keys,) if isinstance(keys, str) else keys:
            if (own := self._attributes.first([key])) is not None:
                found.append(convert(own, pa.string()))
            values = [_text(resource.get(key)) for resource in self._resources]
            if any(values):
                found.append(pa.array(values, pa.string()).take(self._resource_of_row))
        return pc.coalesce(*found) if found else None

    def columns(self, settings: AttributeSettings) -> dict[str, pa.Array]:
        found = {"labels": self._labels(settings)}
        for name, defaults in _DEFAULT_KEYS.items():
            chosen = getattr(settings, name)
            found[name] = self.read(
                (*((chosen,) if isinstance(chosen, str) else chosen), *defaults)
            )
        return {name: column for name, column in found.items() if column is not None}

    def _labels(self, settings: AttributeSettings) -> pa.Array | None:
        keys = {*self._attributes.keys, *(key for each in self._resources for key in each)}
        prefixed = {k.removeprefix(LABEL_PREFIX): k for k in keys if k.startswith(LABEL_PREFIX)}
        read = {
            name: self.read(keys) for name, keys in sorted((prefixed | settings.labels).items())
        }
        labels = {name: column for name, column in read.items() if column is not None}
        if not labels:
            return None
        examples, group_of_row = group_rows(labels.values())
        rows = pa.table(labels).take(examples).to_pylist()
        present = ({name: text for name, text in row.items() if text is not None} for row in rows)
        encoded = [msgspec.json.encode(each).decode() if each else None for each in present]
        return pa.array(encoded, pa.string()).take(group_of_row)


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        # The SDK makes this name up when none is set.
        return None if not value or value.startswith("unknown_service") else value
    return msgspec.json.encode(value).decode()
