"""Where a span came from: its service, environment, release and labels."""

from typing import Any

import msgspec
import pyarrow as pa

from turnscope_core.settings import Section
from turnscope_ingest.dialects.columns import (
    AttributeColumns,
    Column,
    coalesce,
    group_rows,
    unless_empty,
)
from turnscope_ingest.spans.schema import LANGUAGE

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


def origin_keys(settings: AttributeSettings) -> set[str]:
    """The attributes that `Origins` reads, besides those with the prefix of labels."""
    named = (*_column_keys(settings).values(), *map(_listed, settings.labels.values()))
    return {LANGUAGE}.union(*named)


class Origins:
    def __init__(self, resources: pa.Array, attributes: AttributeColumns) -> None:
        encoded = resources.dictionary_encode(null_encoding="encode")
        self._resources: list[dict[str, Any]] = [
            msgspec.json.decode(text or "{}") for text in encoded.dictionary.to_pylist()
        ]
        self._resource_of_row = encoded.indices.to_numpy()
        self._attributes = attributes

    def read(self, keys: _Keys) -> Column | None:
        """The first key that has a value, on the span or else on its resource."""
        found = []
        for key in _listed(keys):
            if key in self._attributes.columns:
                found.append(unless_empty(self._attributes.columns[key]))
            values = [_text(resource.get(key)) for resource in self._resources]
            if any(values):
                found.append(self._attributes.texts.add(values).take(self._resource_of_row))
        return coalesce(found)

    def columns(self, settings: AttributeSettings) -> dict[str, Column]:
        found = {name: self.read(keys) for name, keys in _column_keys(settings).items()}
        found["labels"] = self._labels(settings)
        return {name: column for name, column in found.items() if column is not None}

    def _labels(self, settings: AttributeSettings) -> Column | None:
        keys = {*self._attributes.columns, *(key for each in self._resources for key in each)}
        prefixed = {k.removeprefix(LABEL_PREFIX): k for k in keys if k.startswith(LABEL_PREFIX)}
        read = {
            name: self.read(keys) for name, keys in sorted((prefixed | settings.labels).items())
        }
        labels = {name: column for name, column in read.items() if column is not None}
        if not labels:
            return None
        examples, group_of_row = group_rows(list(labels.values()))
        present = self._attributes.texts.records(labels, examples)
        encoded = [msgspec.json.encode(each).decode() if each else None for each in present]
        return self._attributes.texts.add(encoded).take(group_of_row)


def _column_keys(settings: AttributeSettings) -> dict[str, tuple[str, ...]]:
    return {
        name: (*_listed(getattr(settings, name)), *defaults)
        for name, defaults in _DEFAULT_KEYS.items()
    }


def _listed(keys: _Keys) -> tuple[str, ...]:
    return (keys,) if isinstance(keys, str) else keys


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        # The SDK makes this name up when none is set.
        return None if not value or value.startswith("unknown_service") else value
    return msgspec.json.encode(value).decode()
