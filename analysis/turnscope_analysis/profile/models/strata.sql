-- One row per release and length of session: the exact cost that a sample is scaled to.
select turn_service, turn_environment, turn_release, length_class, sum(turn_usd) as turn_usd
from asked
group by all
