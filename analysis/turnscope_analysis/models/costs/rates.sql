-- One row per rate of each model and day that the charges have. `PriceBook` finds them.
select unnest(
    from_json($rates, '[{
        "provider": "varchar", "model": "varchar", "day": "date",
        "starts_at": "timestamp", "ends_at": "timestamp",
        "min_input_tokens": "bigint", "max_input_tokens": "bigint",
        "input": "double", "cached_input": "double", "cache_write": "double", "output": "double",
        "search": "double", "request": "double"
    }]'),
    recursive := true
)
