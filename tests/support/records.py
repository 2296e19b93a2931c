"""Spans for the exporter, and the SDK's spans in a store by the way that a receiver takes."""

import os
import time

from turnscope_agent.export.records import Record


def record(name="turnscope.pass", **columns):
    now, span_id = time.time_ns(), int.from_bytes(os.urandom(8))
    return Record(
        os.urandom(16).hex(), span_id, 0, name, now, now, '{"service.name":"shop"}', columns
    )


def decoded(sdk_spans):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    from turnscope_ingest.otlp import decode_protobuf

    return decode_protobuf(encode_spans(sdk_spans).SerializeToString()).spans


def receive(store, sdk_spans):
    from turnscope_core.settings import Settings
    from turnscope_ingest.intake import Intake

    intake = Intake(store, Settings())
    intake.inbox.put(intake.prepare(decoded(sdk_spans)))
