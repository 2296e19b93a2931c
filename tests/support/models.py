"""One set of SQL models for many tests, as `serve` keeps one for all its batches.

Planning them afresh is half the cost of maintaining a small store. Sharing them also shows up a
model that is wrongly skipped on the strength of an earlier batch.
"""

import threading

import duckdb

from turnscope_analysis.derive import Models

_local = threading.local()


def shared_models():
    if not hasattr(_local, "models"):
        _local.models = Models(duckdb.connect(config={"threads": 1}))
    return _local.models
