-- Spans that lost attributes which are not known to hold content.
select
    service,
    sum(spans)::bigint as count,
    array_to_string(list_sort(list_distinct(flatten(list(keys))))[:8], ', ') as detail
from (
    select
        service,
        count(*) as spans,
        list_filter(
            any_value(dropped_keys)::json::varchar[],
            lambda key: not list_contains($content_keys::varchar[], key)
        ) as keys
    from spans
    where started_at >= $since and started_at < $until and dropped_keys is not null
    group by service, dropped_keys
)
where len(keys) > 0
group by all
