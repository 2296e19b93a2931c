"""The answer to an accepted request."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from turnscope_ingest.receiver.committer import Outcome


def export_response(outcome: Outcome) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if outcome.rejected_spans:
        response.partial_success.rejected_spans = outcome.rejected_spans
        response.partial_success.error_message = outcome.message
    return response
