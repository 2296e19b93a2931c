-- One row per event of an incident, the oldest first.
from incident_history where incident_id = $id order by event_index
