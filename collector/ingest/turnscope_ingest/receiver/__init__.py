"""Receives OTLP over HTTP and gRPC.

The contract: spans are on disk before they are acknowledged, and any answer but success tells the
sender whether to try again. Both transports share one path, `Gate` then `Committer`.
"""
