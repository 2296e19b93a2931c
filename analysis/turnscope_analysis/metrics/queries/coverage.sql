-- One row per agent that, on its latest day, had too little data for some kinds of incident.
select service, environment, agent, note
from incident_coverage
where ($since::timestamp is null or day >= $since::timestamp::date)
    and ($until::timestamp is null or day < $until::timestamp)
    and ($service::varchar is null or service = $service)
    and ($environment::varchar is null or environment = $environment)
    and ($agent::varchar is null or agent = $agent)
qualify row_number() over (partition by service, environment, agent order by day desc) = 1
    and status <> 'ok'
order by all
