-- What does an answer cost, counting the turns that gave none?
select
    service,
    agent,
    count(*) as turns,
    count(*) filter (where outcome = 'answered') as answers,
    sum(cost_usd) / nullif(answers, 0) as cost_per_answer_usd
from turns
where not is_open and is_priced
group by service, agent
order by cost_per_answer_usd desc nulls last
