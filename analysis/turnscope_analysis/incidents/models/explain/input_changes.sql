-- One row per change in input that its prompts explain.
select unnest(
    from_json($changes, '[{
        "incident_id": "VARCHAR", "part": "VARCHAR", "subject": "VARCHAR",
        "has_more_history": "BOOLEAN", "example_turn_ids": ["VARCHAR"],
        "words": {"phrase": "VARCHAR", "sentence": "VARCHAR", "next_step": "VARCHAR"}
    }]'),
    max_depth := 2
)
