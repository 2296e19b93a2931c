-- One row per hour of an incident's metric.
from incident_series where incident_id = $id order by hour
