-- One row per change in input that its prompts explain.
select each_one.incident_id, each_one.example_turn_ids, unnest(each_one.change)
from unnest(from_json($changes, '[{
    "incident_id": "VARCHAR", "example_turn_ids": ["VARCHAR"],
    "change": {
        "part": "VARCHAR", "subject": "VARCHAR", "has_more_history": "BOOLEAN",
        "words": {"phrase": "VARCHAR", "sentence": "VARCHAR", "next_step": "VARCHAR"}
    }
}]')) as explanations(each_one)
where each_one.change is not null
