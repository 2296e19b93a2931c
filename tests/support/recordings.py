"""The recordings under `tests/fixtures`, and their true values."""

import gzip
import json
from functools import cache
from pathlib import Path

import pyarrow as pa

from turnscope_ingest.otlp import decode_json


class Recordings:
    def __init__(self, name):
        self.folder = Path(__file__).parents[1] / "fixtures" / name
        self.truth = json.loads((self.folder / "truth.json").read_text())

    def lines(self):
        files = sorted(self.folder.glob("*.gz"))
        return [line for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]

    @cache  # noqa: B019 (there are two, and they last as long as the tests)
    def source(self):
        return pa.concat_tables(decode_json(line).spans for line in self.lines())

    def rows(self, tables, scenario, columns, table="turns", where="true"):
        query = f"select {columns} from {table} where trace_id in ? and {where} order by started_at"
        return tables.rows(query, self.truth[scenario]["trace_ids"])

    def assert_true_turns(self, tables, scenario):
        expected = self.truth[scenario]["turns"]
        found = self.rows(tables, scenario, ", ".join(expected[0]))
        assert len(found) == len(expected)
        for turn, row in zip(expected, found, strict=True):
            for (column, allowed), value in zip(turn.items(), row, strict=True):
                assert value in (allowed if isinstance(allowed, list) else [allowed]), column


FRAMEWORKS, CLIENTS = Recordings("frameworks"), Recordings("clients")
