"""Reads trace files of any supported format, and loads them into a store."""

from turnscope_ingest.tracefiles.load import Ingested, ingest, read_spans

__all__ = ["Ingested", "ingest", "read_spans"]
