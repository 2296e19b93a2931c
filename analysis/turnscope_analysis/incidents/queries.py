"""Reads the SQL models."""

from functools import cache
from pathlib import Path


@cache
def model(name: str) -> str:
    return (Path(__file__).parent / "models" / f"{name}.sql").read_text("utf-8")
