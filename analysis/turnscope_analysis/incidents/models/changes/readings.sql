-- One row per scope, watched metric and hour that has something to measure. Higher is worse.
select
    hash(scope, metric) as series,
    * exclude (session_count, turn_count),
    -- A session's turns are alike, so each after its first counts for a tenth. And hours differ by
    -- more than sampling explains, so no hour counts for more than 100 turns.
    1 / (1 / (turns * (0.1 + 0.9 * session_count / turn_count)) + 1 / 100) as weight
from ({metric_readings})
where observed is not null
