-- What did each service cost, day by day?
select
    started_at::date as day,
    service,
    count(*) as turns,
    sum(cost_usd) as cost_usd,
    sum(unpriced_passes) as unpriced_passes
from turns
group by all
order by day desc, service
