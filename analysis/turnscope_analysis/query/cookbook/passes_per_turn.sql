-- How many passes does each agent need for an answer?
select
    service,
    agent,
    count(*) as answers,
    quantile_disc(pass_count, 0.5) as median_passes,
    quantile_disc(pass_count, 0.99) as p99_passes,
    max(pass_count) as most_passes
from turns
where outcome = 'answered' and not is_runaway
group by service, agent
order by answers desc
