"""A batch's columns as numpy arrays, on which a step costs a fraction of a call to Arrow.

A column of text holds codes into the batch's `Texts`, with 0 for unknown. Any other column holds
floats, with NaN for unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import compress
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column = NDArray[Any]
Columns = dict[str, Column]
TEXT = pa.string()
_EMPTY = 1  # the code of empty text in an attribute


class Texts:
    def __init__(self, distinct: pa.Array) -> None:
        """`distinct` starts with NULL."""
        self._packed = distinct
        self._added: list[str] = []

    def add(self, texts: Sequence[str | None]) -> Column:
        first = len(self._packed) + len(self._added)
        is_known = np.array([text is not None for text in texts], bool)
        self._added += [text for text in texts if text is not None]
        return np.where(is_known, is_known.cumsum() + (first - 1), 0)

    def take(self, codes: Column) -> pa.Array:
        if self._added and codes.max(initial=0) >= len(self._packed):
            self._packed = pa.concat_arrays([self._packed, pa.array(self._added, TEXT)])
            self._added = []
        return self._packed.take(codes)

    def records(self, columns: Mapping[str, Column], rows: Column) -> list[dict[str, str]]:
        """The texts that are known in each of these rows, by the name of their column."""
        records: list[dict[str, str]] = [{} for _ in rows]
        if columns:
            names, codes = list(columns), np.stack([each[rows] for each in columns.values()])
            in_column, in_row = known = codes.nonzero()
            texts = self.take(codes[known]).to_pylist()
            for column, row, text in zip(in_column.tolist(), in_row.tolist(), texts, strict=True):
                records[row][names[column]] = text
        return records

    def map(self, codes: Column, function: Callable[[str], str | None]) -> Column:
        """Runs `function` once for each distinct text."""
        distinct, places = np.unique(codes, return_inverse=True)
        texts = self.take(distinct).to_pylist()
        return self.add([None if text is None else function(text) for text in texts])[places]

    def numbers(self, codes: Column, type_: pa.DataType) -> Column:
        """What is empty, negative, absurd or no number is unknown."""
        texts = self.take(codes)
        if type_ == pa.bool_():
            texts = pc.equal(pc.ascii_lower(texts), "true")
        try:
            values = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            values = np.array([_number(text) for text in texts.to_pylist()], float)
        values = np.where((values >= 0) & (values < 1e12), values, np.nan)
        return np.trunc(values) if type_ == pa.int64() else values

    def column(self, values: Sequence[Any], type_: pa.DataType) -> Column:
        return self.add(values) if type_ == TEXT else np.array(values, float)

    def to_arrow(self, column: Column, type_: pa.DataType) -> pa.Array:
        if type_ == TEXT:
            return self.take(column)
        is_known = ~np.isnan(column)
        values = np.where(is_known, column, 0)
        if type_ == pa.bool_():
            return pa.array(values > 0, mask=~is_known)
        values = values.astype(np.int64) if type_ == pa.int64() else values
        # Several times quicker than a mask.
        buffers = np.packbits(is_known, bitorder="little"), values
        return pa.Array.from_buffers(type_, len(values), list(map(pa.py_buffer, buffers)))


class AttributeColumns:
    def __init__(self, attributes: pa.MapArray, is_column: Callable[[str], bool]) -> None:
        """`is_column` picks the keys that may be read as columns."""
        self.size = len(attributes)
        offsets = attributes.offsets.to_numpy()
        start, length = int(offsets[0]), int(offsets[-1] - offsets[0])
        keys = attributes.keys.slice(start, length).dictionary_encode()
        self._keys: list[str] = keys.dictionary.to_pylist()
        self._values = attributes.items.slice(start, length)
        self._rows = np.repeat(np.arange(self.size), np.diff(offsets))
        self._key_of_entry = keys.indices.to_numpy().astype(np.intp)

        is_chosen = np.array(list(map(is_column, self._keys)), bool)
        (entries,) = is_chosen[self._key_of_entry].nonzero()
        values = pa.concat_arrays([pa.array([None, ""], TEXT), self._values.take(entries)])
        encoded = values.dictionary_encode(null_encoding="encode")
        self._distinct = encoded.dictionary
        self.texts = Texts(self._distinct)
        table = np.zeros((is_chosen.sum(), self.size), np.int32)
        places = (is_chosen.cumsum() - 1)[self._key_of_entry[entries]]
        table[places, self._rows[entries]] = encoded.indices.to_numpy()[_EMPTY + 1 :]
        self.columns = dict(zip(compress(self._keys, is_chosen), table, strict=True))

    def first(self, keys: Iterable[str]) -> Column | None:
        """For each span, the first of `keys` that it has. None when no span has any."""
        return coalesce([self.columns[key] for key in keys if key in self.columns])

    def is_in(self, codes: Column, texts: Sequence[str]) -> Column:
        found = pc.is_in(self._distinct, pa.array(texts, TEXT))
        return cast("Column", found.to_numpy(zero_copy_only=False)[codes])

    def starts_with(self, codes: Column, pattern: str) -> Column:
        found = pc.match_substring_regex(self._distinct, f"^({pattern})").fill_null(False)
        return cast("Column", found.to_numpy(zero_copy_only=False)[codes])

    def by_span(
        self, is_wanted: Callable[[str], object], among: NDArray[np.bool_]
    ) -> dict[int, dict[str, str]]:
        """The wanted attributes of the chosen spans, by row. Spans with none are left out."""
        wanted = np.array([bool(is_wanted(key)) for key in self._keys], dtype=bool)
        found: dict[int, dict[str, str]] = defaultdict(dict)
        if wanted.any():
            (entries,) = (wanted[self._key_of_entry] & among[self._rows]).nonzero()
            keys = np.array(self._keys, object)[self._key_of_entry[entries]].tolist()
            values = self._values.take(entries).to_pylist()
            for row, key, value in zip(self._rows[entries].tolist(), keys, values, strict=True):
                if value is not None:
                    found[row][key] = value
        return found


def unless_empty(codes: Column) -> Column:
    """An attribute's column, with empty text as unknown."""
    return np.where(codes == _EMPTY, 0, codes)


def presence(codes: Column) -> Column:
    """An attribute's column, with empty text for any value."""
    return np.minimum(codes, _EMPTY)


def coalesce(columns: Sequence[Column]) -> Column | None:
    """For each row, the first value that is known."""
    return reduce(overlay, columns) if columns else None


def overlay(upper: Column, lower: Column) -> Column:
    return np.where(np.isnan(upper) if upper.dtype.kind == "f" else upper == 0, lower, upper)


def group_rows(columns: Sequence[Column]) -> tuple[Column, Column]:
    """One row of each set of rows that agree in every column of codes, and each row's set."""
    rows = np.stack(columns, axis=1, dtype=np.int32)
    packed = pa.Array.from_buffers(pa.binary(rows[0].nbytes), len(rows), [None, pa.py_buffer(rows)])
    encoded = packed.dictionary_encode()
    group_of_row = encoded.indices.to_numpy().astype(np.intp)
    examples = np.empty(len(encoded.dictionary), np.intp)
    examples[group_of_row] = np.arange(len(rows))
    return examples, group_of_row


def _number(text: str | None) -> float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return None


def overlaid(upper: Columns, lower: Columns) -> Columns:
    shared = {name: overlay(upper[name], lower[name]) for name in upper.keys() & lower.keys()}
    return lower | upper | shared
