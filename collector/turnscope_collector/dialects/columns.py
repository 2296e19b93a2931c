"""Reads attributes across a whole batch of spans at once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Rows = NDArray[np.intp]


class AttributeColumns:
    def __init__(self, attributes: pa.MapArray) -> None:
        self.size = len(attributes)
        offsets = attributes.offsets.to_numpy()
        start, length = int(offsets[0]), int(offsets[-1] - offsets[0])
        keys = attributes.keys.slice(start, length).dictionary_encode()
        self._values = attributes.items.slice(start, length)
        self._rows = np.repeat(np.arange(self.size), np.diff(offsets))
        self._codes = keys.indices.to_numpy()
        self.keys: list[str] = keys.dictionary.to_pylist()
        self._code_of = {key: code for code, key in enumerate(self.keys)}

    def first(self, keys: Iterable[str]) -> pa.Array | None:
        """For each span, the first of `keys` that it has. None when no span has any."""
        codes = [self._code_of[key] for key in keys if key in self._code_of]
        if not codes:
            return None
        entry_of_row = np.full(self.size, -1)
        for code in reversed(codes):
            entries = np.flatnonzero(self._codes == code)
            entry_of_row[self._rows[entries]] = entries
        return self._values.take(pa.array(entry_of_row, mask=entry_of_row < 0))

    def by_span(
        self, is_wanted: Callable[[str], object], among: NDArray[np.bool_]
    ) -> dict[int, dict[str, str]]:
        """The wanted attributes of the chosen spans, by row. Spans with none are left out."""
        wanted = np.array([bool(is_wanted(key)) for key in self.keys], dtype=bool)
        found: dict[int, dict[str, str]] = {}
        if wanted.any():
            entries = np.flatnonzero(wanted[self._codes] & among[self._rows])
            rows, codes = self._rows[entries].tolist(), self._codes[entries].tolist()
            values = self._values.take(entries).to_pylist()
            for row, code, value in zip(rows, codes, values, strict=True):
                if value is not None:
                    found.setdefault(row, {})[self.keys[code]] = value
        return found


def group_rows(columns: Iterable[pa.Array]) -> tuple[Rows, Rows]:
    """One row of each set of rows that agree in every column, and each row's set."""
    group: Any = 0
    span_of_codes = 1
    for column in columns:
        encoded = column.dictionary_encode(null_encoding="encode")
        if span_of_codes * len(encoded.dictionary) >= 2**62:
            group = np.unique(group, return_inverse=True)[1]
            span_of_codes = len(column)
        group = group * len(encoded.dictionary) + encoded.indices.to_numpy().astype(np.int64)
        span_of_codes *= len(encoded.dictionary)
    _, examples, group_of_row = np.unique(group, return_index=True, return_inverse=True)
    return examples, group_of_row


def map_distinct(column: pa.Array, function: Callable[[str], Any], type_: pa.DataType) -> pa.Array:
    encoded = column.dictionary_encode()
    mapped = [function(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(mapped, type_).take(encoded.indices)


def convert(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Text as a column's type. What is empty, negative, absurd or no number is unknown."""
    if type_ == pa.string():
        return pc.if_else(pc.equal(text, ""), pa.scalar(None, type_), text)
    if type_ == pa.bool_():
        return pc.equal(pc.ascii_lower(text), "true")
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = map_distinct(text, _number, pa.float64())
    values = numbers.to_numpy(zero_copy_only=False)
    is_sane = (values >= 0) & (values < 1e12)
    kind = np.int64 if type_ == pa.int64() else np.float64
    return pa.array(np.where(is_sane, values, 0).astype(kind), mask=~is_sane)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
