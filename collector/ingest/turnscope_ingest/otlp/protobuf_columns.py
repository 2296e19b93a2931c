"""Reads protobuf requests a column at a time, several times faster than span by span.

It handles well-formed requests only. Anything that needs a decision (a bad id, invalid UTF-8, a
repeated key) sends the request to `protobuf_rows`, and tests hold the two results equal.
"""

import binascii
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from ptars import HandlerPool

from turnscope_ingest.otlp import messages
from turnscope_ingest.otlp.language import with_language
from turnscope_ingest.otlp.protobuf_rows import read_events, read_resource, read_value
from turnscope_ingest.otlp.rows import (
    END_OF_TIME_NS,
    SPAN_KINDS,
    STATUS_CODES,
    Refused,
    to_json,
)
from turnscope_ingest.spans.schema import LANGUAGE, SOURCE

Indexes = npt.NDArray[Any]


class _Irregular(Exception):
    pass


def read_columns(requests: list[bytes]) -> pa.Table | None:
    """The spans of the requests in their order, or None if any is irregular.

    ptars is lax about damage, so the caller has parsed each request already, and has seen that it
    is too small to hold an attribute over the limit.
    """
    try:
        batch = _handler(messages.ShallowRequest).list_to_record_batch(requests)
        return _table(batch.column("resource_spans").flatten())
    except (_Irregular, Refused, ValueError):  # Arrow's and ptars's errors are ValueErrors
        return None


@cache
def _handler(message: Any) -> Any:
    return HandlerPool([message.DESCRIPTOR.file]).get_for_message(message.DESCRIPTOR)


def _table(groups: pa.StructArray) -> pa.Table:
    scopes, group_of_scope = _children(groups, "scope_spans")
    spans, scope_of_span = _children(scopes, "spans")
    start = _numbers(spans, "start_ns")
    end = _numbers(spans, "end_ns")
    if not len(spans) or start.min() == 0 or start.max() >= END_OF_TIME_NS:
        raise _Irregular
    span_id = _ids(_field(spans, "span_id"), 8)
    has_ended = (start < end) & (end < END_OF_TIME_NS)
    resources = _convert_distinct(_filled(_field(groups, "resource"), b""), read_resource)
    columns = {
        "trace_id": _ids(_field(spans, "trace_id"), 16),
        "span_id": span_id,
        "parent_span_id": _parent_ids(_field(spans, "parent_span_id"), span_id),
        "name": _filled(_field(spans, "name"), b"").cast(pa.string()),
        "kind": _enum(_numbers(spans, "kind"), SPAN_KINDS),
        "started_at": pa.array((start // 1000).astype(np.int64), pa.timestamp("us")),
        "duration_ms": pa.array(np.where(has_ended, end - start, 0) / 1e6),
        "status_code": _enum(_numbers(spans, "status", "code"), STATUS_CODES),
        "status_message": _optional_text(_field(spans, "status", "message")),
        "scope_name": _optional_text(_field(scopes, "scope", "name")).take(scope_of_span),
        "scope_version": _optional_text(_field(scopes, "scope", "version")).take(scope_of_span),
        "attributes": _attributes(spans),
        "dropped_attributes": pa.array(_numbers(spans, "dropped_attributes").astype(np.int64)),
        "resource": _with_languages(resources.take(group_of_scope), scopes).take(scope_of_span),
        "events": _events(_field(spans, "events")),
    }
    return pa.Table.from_pydict(columns, SOURCE)


def _with_languages(resources: pa.Array, scopes: pa.StructArray) -> pa.Array:
    """Each scope's resource."""
    if not pc.match_substring(resources, f'"{LANGUAGE}":').false_count:
        return resources
    names = _optional_text(_field(scopes, "scope", "name"))
    columns = (each.to_pylist() for each in (resources, names, _field(scopes, "schema_url")))
    rows = zip(*columns, strict=True)
    return pa.array([with_language(r, name, has_schema=bool(url)) for r, name, url in rows])


def _field(structs: pa.StructArray, *path: str) -> pa.Array:
    for name in path:
        # `field` is much the quicker, but it would show the children of a struct that is NULL.
        structs = pc.struct_field(structs, name) if structs.null_count else structs.field(name)
    return structs


def _children(structs: pa.StructArray, name: str) -> tuple[pa.Array, Indexes]:
    """The items of a repeated field, and for each the index of its owner."""
    lists = _field(structs, name)
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def _numbers(structs: pa.StructArray, *path: str) -> Indexes:
    numbers: Indexes = _filled(_field(structs, *path), 0).to_numpy()
    return numbers


def _filled(values: pa.Array, default: bytes | int) -> pa.Array:
    return pc.fill_null(values, default) if values.null_count else values


def _enum(numbers: Indexes, known: range) -> pa.Array:
    return pa.array(np.where((numbers >= 0) & (numbers < known.stop), numbers, 0).astype(np.int8))


def _optional_text(encoded: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(encoded, b""), None, encoded).cast(pa.string())


def _hex(ids: pa.Array, size: int) -> pa.Array:
    packed = ids.cast(pa.binary(size))  # raises if any has another length
    digits = binascii.hexlify(packed.buffers()[1][packed.offset * size :][: len(ids) * size])
    offsets = np.arange(len(ids) + 1, dtype=np.int32) * size * 2
    return pa.StringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(digits))


def _ids(ids: pa.Array, size: int) -> pa.Array:
    if ids.null_count or pc.any(pc.equal(ids, bytes(size))).as_py():
        raise _Irregular
    return _hex(ids, size)


def _parent_ids(ids: pa.Array, span_ids: pa.Array) -> pa.Array:
    is_empty = pc.fill_null(pc.equal(ids, b""), True)
    digits = _hex(pc.if_else(is_empty, bytes(8), ids), 8)
    is_root = pc.or_(pc.equal(digits, "0" * 16), pc.equal(digits, span_ids))
    return pc.if_else(is_root, None, digits)


def _attributes(spans: pa.StructArray) -> pa.MapArray:
    encoded, span_of_entry = _children(spans, "attributes")
    # Most attributes recur from span to span, so each distinct one is parsed once.
    distinct = encoded.dictionary_encode()
    pair_of_entry = distinct.indices.to_numpy()
    pairs = _handler(messages.KeyValue).array_to_record_batch(distinct.dictionary)
    keys = _filled(pairs["key"], b"").cast(pa.string()).dictionary_encode()
    key_of_entry = keys.indices.to_numpy().take(pair_of_entry)
    places = np.sort(span_of_entry * len(keys.dictionary) + key_of_entry)
    if (places[1:] == places[:-1]).any():
        raise _Irregular
    texts, text_of_pair = _values(pairs["value"])
    text_of_entry = text_of_pair.take(pair_of_entry)
    if (text_of_pair < 0).any():
        has_value = text_of_entry >= 0
        span_of_entry, key_of_entry, text_of_entry = (
            each[has_value] for each in (span_of_entry, key_of_entry, text_of_entry)
        )
    offsets = np.searchsorted(span_of_entry, np.arange(len(spans) + 1)).astype(np.int32)
    return pa.MapArray.from_arrays(
        offsets, keys.dictionary.take(key_of_entry), texts.take(text_of_entry)
    )


def _values(values: pa.StructArray) -> tuple[pa.Array, Indexes]:
    """Texts, and for each AnyValue the index of its own, or -1 if it is empty."""
    texts = [pa.nulls(0, pa.string())]
    places = np.full(len(values), -1, np.int32)
    for kind, contents in zip(values.type.names, values.flatten(), strict=True):
        if contents.null_count == len(contents):
            continue
        first = sum(map(len, texts))
        is_kind = contents.is_valid().to_numpy(zero_copy_only=False)
        if kind == "text":  # the bulk of the bytes, so it is not copied here
            texts.append(contents.cast(pa.string()))
            places[is_kind] = first + np.flatnonzero(is_kind)
        else:
            texts.append(_texts(kind, contents.drop_null()))
            places[is_kind] = np.arange(first, first + len(texts[-1]))
    return pa.concat_arrays(texts), places


def _texts(kind: str, contents: pa.Array) -> pa.Array:
    if kind in ("integer", "flag"):
        return contents.cast(pa.string())

    def write(content: Any) -> str:
        value = read_value(kind, content)
        return value if isinstance(value, str) else to_json(value)

    return _convert_distinct(contents, write)


def _convert_distinct(contents: pa.Array, convert: Callable[[Any], str]) -> pa.Array:
    distinct = contents.dictionary_encode()
    converted = [convert(content) for content in distinct.dictionary.to_pylist()]
    return pa.array(converted, pa.string()).take(distinct.indices)


def _events(lists: pa.ListArray) -> pa.Array:
    if not len(lists.values):
        return pa.nulls(len(lists), pa.string())
    counts = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    owners = np.flatnonzero(counts)
    encoded = iter(lists.flatten().to_pylist())
    written: list[str | None] = [None] * len(lists)
    for owner, count in zip(owners.tolist(), counts[owners].tolist(), strict=True):
        written[owner] = to_json(read_events(islice(encoded, count)))
    return pa.array(written, pa.string())
