-- One row per span of the connector.
select
    * exclude (kind, status_code, dialect),
    started_at + to_microseconds(cast(duration_ms * 1000 as bigint)) as ended_at
from trace_spans
where dialect = 'turnscope' and turn_id is not null
