-- Where does a turn's time go?
select
    service,
    agent,
    avg(duration_ms) as mean_ms,
    quantile_cont(duration_ms, 0.95) as p95_ms,
    sum(model_ms) / count(*) as model_ms,
    sum(tool_ms) / count(*) as tool_ms,
    sum(callback_ms) / count(*) as callback_ms
from turns
where duration_ms is not null
group by service, agent
order by mean_ms desc
