-- One row per incident of the period that anyone has decided about, with its whole history.
select
    incident_id,
    list({
        'happened_at': happened_at, 'event': event, 'actor': actor, 'text': text,
        'muted_until': muted_until, 'via_incident_id': via_incident_id
    } order by event_index) as events
from incident_history
semi join picked_incidents using (incident_id)
group by incident_id
having count(actor) > 0
order by incident_id
