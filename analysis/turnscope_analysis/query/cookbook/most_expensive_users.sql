-- Which users account for the most cost?
select
    user_id,
    count(*) as turns,
    sum(cost_usd) as cost_usd,
    sum(turns.cost_usd) / (select sum(cost_usd) from turns) as share_of_cost
from turns
where user_id is not null
group by user_id
order by cost_usd desc nulls last
limit 20
