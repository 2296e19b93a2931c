"""Describes a model's request by sizes and keyed hashes, for the connector and ingest alike."""
