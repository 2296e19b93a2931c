-- One row per hour of an incident's metric.
from stored_incident_series where incident_id = $id order by hour
