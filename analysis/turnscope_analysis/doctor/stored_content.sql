-- Spans that hold content, as an attribute or in an event.
with holding as (
    select
        service,
        coalesce(
            list_filter(
                map_entries(attributes),
                lambda entry: list_contains($content_keys::varchar[], entry.key)
                and not list_contains($placeholders::varchar[], entry.value)
            )[1].key,
            list_intersect(
                flatten(list_transform(
                    json_extract(events, '$[*].attributes'), lambda each: json_keys(each)
                )),
                $content_keys::varchar[]
            )[1]
        ) as content_key
    from spans
    where started_at >= $since and started_at < $until
)

select service, count(*) as count, mode(content_key) as detail
from holding
where content_key is not null
group by all
