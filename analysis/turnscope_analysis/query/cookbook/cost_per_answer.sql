-- What does an answer cost, counting the turns that gave none?
select
    service,
    agent,
    count(*) as turns,
    count(*) filter (where outcome = 'answered') as answers,
    sum(cost_usd) / nullif(answers, 0) as cost_per_answer_usd
from turns
-- A turn with no model call was free. One whose cost is unknown is left out.
where not is_open and (is_priced or pass_count = 0)
group by service, agent
order by cost_per_answer_usd desc nulls last
