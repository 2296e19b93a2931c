"""Fills the typed columns of a batch of spans, by the dialects' mappings."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnscope_collector.dialects import endings, usage
from turnscope_collector.dialects.columns import AttributeColumns, convert, group_rows, map_distinct
from turnscope_collector.dialects.connector import CONNECTOR
from turnscope_collector.dialects.dialect import Facts, Span
from turnscope_collector.dialects.origin import AttributeSettings, Origins
from turnscope_collector.dialects.registry import DIALECTS, FLAGS, KEYS, MARKS, readers
from turnscope_collector.fingerprints import fingerprint
from turnscope_collector.settings import Settings
from turnscope_collector.spans.schema import SOURCE, SPANS, TYPED

Columns = dict[str, pa.Array]

_TYPES = {field.name: field.type for field in (*TYPED, *usage.HINTS)} | {
    "tool_definitions": pa.string(),
    "first_chunk_seconds": pa.float64(),
}
_FINGERPRINTED = {"arguments": "args_fingerprint", "result": "result_fingerprint"}
# Values that stand where the real one is not known.
_PLACEHOLDERS = {
    "provider": ["gcp.vertex.agent", "strands-agents", "langchain", "langgraph"],
    "tool_call_id": ["<not specified>"],
    "tool": ["(merged tools)"],
}
_ERROR = 2
_BATCH_SPANS = 16_384


def annotate(source: pa.Table, *, key: bytes, settings: Settings) -> pa.Table:
    """SOURCE columns in, SPANS columns out. `key` keys the fingerprints of tools' payloads."""
    mapping = settings.section("attributes", AttributeSettings)
    slices = (source.slice(at, _BATCH_SPANS) for at in range(0, len(source), _BATCH_SPANS))
    batches = (batch for each in slices for batch in each.combine_chunks().to_batches())
    return pa.Table.from_batches([_annotate(batch, key, mapping) for batch in batches], SPANS)


def _annotate(source: pa.RecordBatch, key: bytes, mapping: AttributeSettings) -> pa.RecordBatch:
    attributes = AttributeColumns(source["attributes"])
    origins = Origins(source["resource"], attributes)
    columns = _overlaid(origins.columns(mapping), _copied(attributes))
    columns = _overlaid(columns, _classified(source, attributes, origins))
    columns = _inspected(source, attributes, columns, key)
    columns |= usage.normalised(columns, len(source))
    blank = {field.type: pa.nulls(len(source), field.type) for field in TYPED}
    return pa.RecordBatch.from_arrays(
        [source[name] for name in SOURCE.names]
        + [columns.get(field.name, blank[field.type]) for field in TYPED],
        schema=SPANS,
    )


def _overlaid(upper: Columns, lower: Columns) -> Columns:
    shared = {name: pc.coalesce(upper[name], lower[name]) for name in upper.keys() & lower.keys()}
    return lower | upper | shared


def _copied(attributes: AttributeColumns) -> Columns:
    columns = {}
    for name, keys in KEYS.items():
        if (text := attributes.first(keys)) is not None:
            if name in _PLACEHOLDERS:
                is_placeholder = pc.is_in(text, pa.array(_PLACEHOLDERS[name]))
                text = pc.if_else(is_placeholder, pa.scalar(None, pa.string()), text)
            columns[name] = convert(text, _TYPES[name])
    computed = {}
    if (definitions := columns.pop("tool_definitions", None)) is not None:
        computed["tools_fingerprint"] = map_distinct(definitions, fingerprint, pa.string())
    if (seconds := columns.pop("first_chunk_seconds", None)) is not None:
        computed["first_chunk_ms"] = pc.multiply(seconds, 1000.0)
    return _overlaid(columns, computed)


def _classified(source: pa.RecordBatch, attributes: AttributeColumns, origins: Origins) -> Columns:
    marks = {key: column for key in MARKS if (column := attributes.first([key])) is not None}
    for key, value in FLAGS:
        if (column := attributes.first([key])) is not None:
            marks[key] = pc.if_else(pc.equal(column, value), value, pa.scalar(None, pa.string()))
    heads = {name: source[name] for name in ("name", "scope_name", "kind", "status_code")}
    if (language := origins.read("telemetry.sdk.language")) is not None:
        heads["language"] = language
    examples, group_of_row = group_rows((heads | marks).values())
    facts = [
        _classify(
            Span(
                name=row["name"] or "",
                attributes={key: row[key] for key in marks if row[key] is not None},
                scope=row["scope_name"] or "",
                language=row.get("language") or "",
                kind=row["kind"],
                failed=row["status_code"] == _ERROR,
            )
        )
        for row in pa.table(heads | marks).take(examples).to_pylist()
    ]
    rows = pa.array(group_of_row)
    return {
        name: pa.array([each.get(name) for each in facts], _TYPES[name]).take(rows)
        for name in {"role", "dialect"}.union(*facts)
    }


def _classify(span: Span) -> Facts:
    for dialect in DIALECTS:
        if (facts := dialect.classify(span)) is not None:
            has_ending = facts["role"] and dialect is not CONNECTOR
            ending = endings.plain_ending(span, facts["role"]) if has_ending else {}
            return {"dialect": dialect.name} | ending | facts
    return {}


def _inspected(
    source: pa.RecordBatch, attributes: AttributeColumns, columns: Columns, key: bytes
) -> Columns:
    """Read content, events and errors, span by span, on the spans that have any."""
    is_framework = pc.and_(
        columns["role"].is_valid(), pc.not_equal(columns["dialect"], "turnscope")
    )
    among = is_framework.fill_null(False).to_numpy(zero_copy_only=False)
    failed = source["status_code"].fill_null(0).to_numpy() == _ERROR
    chosen = failed | (among & source["events"].is_valid().to_numpy(zero_copy_only=False))
    content = attributes.by_span(lambda name: readers(name) or name == "error.type", among | failed)
    chosen[list(content)] = True
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return columns

    wanted = ("name", "status_message", "dropped_attributes", "events")
    fields = (*(source[name] for name in wanted), columns["role"], columns["dialect"])
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, name, message, dropped, events, role, dialect in zip(
        rows.tolist(), *(field.take(rows).to_pylist() for field in fields), strict=True
    ):
        if dialect == CONNECTOR.name:
            continue
        span = Span(
            name=name or "",
            attributes=content.get(row, {}),
            failed=bool(failed[row]),
            role=role,
            status_message=message or "",
            was_trimmed=bool(dropped),
            events_json=events,
        )
        for column, value in _inspect(span, key).items():
            found[column][row] = value
    for column, values in found.items():
        mask = np.zeros(len(source), dtype=bool)
        mask[list(values)] = True
        before = columns.get(column, pa.nulls(len(source), _TYPES[column]))
        after = pa.array(list(values.values()), _TYPES[column])
        columns[column] = pc.replace_with_mask(before, pa.array(mask), after)
    return columns


def _inspect(span: Span, key: bytes) -> Facts:
    facts: Facts = {}
    if span.role:
        interested = frozenset().union(*map(readers, span.attributes))
        for dialect in reversed(DIALECTS):
            if span.events_json or dialect.name in interested:
                facts |= dialect.inspect(span)
    for payload, column in _FINGERPRINTED.items():
        if payload in facts:
            facts[column] = fingerprint(facts.pop(payload), key)
    if span.failed or "error.type" in span.attributes:
        facts |= endings.error_ending(span)
    elif span.events_json:
        facts |= endings.interruption(span)
    return facts
