-- One row per rate of each model, server, tier and day that the charges have. `PriceBook` finds them.
select unnest(
    from_json($rates, '[{
        "provider": "varchar", "model": "varchar", "server_address": "varchar",
        "service_tier": "varchar", "day": "date",
        "starts_at": "timestamp", "ends_at": "timestamp",
        "min_input_tokens": "bigint", "max_input_tokens": "bigint",
        "input": "double", "cached_input": "double", "cache_write": "double", "output": "double",
        "search": "double", "request": "double",
        "input_audio": "double", "input_image": "double", "input_video": "double",
        "cached_audio": "double", "cached_image": "double",
        "output_audio": "double", "output_image": "double", "output_video": "double",
        "cache_write_1h": "double",
        "bills_one_search": "boolean", "is_tier_known": "boolean", "source": "varchar"
    }]'),
    recursive := true
)
