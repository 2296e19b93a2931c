-- One row per mute in the settings.
select unnest(
    from_json($mutes, '[{
        "kind": "VARCHAR", "cause": "VARCHAR", "service": "VARCHAR", "environment": "VARCHAR",
        "agent": "VARCHAR", "subject": "VARCHAR", "since": "TIMESTAMP", "until": "TIMESTAMP",
        "reason": "VARCHAR"
    }]'),
    recursive := true
)
