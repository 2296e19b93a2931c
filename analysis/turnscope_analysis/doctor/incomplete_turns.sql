-- Turns whose stored calls differ from their report.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and is_incomplete and source = 'turnscope'
group by all
