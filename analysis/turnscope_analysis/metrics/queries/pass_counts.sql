-- One row per number of passes in a finished turn, runaways apart. 40 stands for 40 or more.
select least(pass_count, 40) as passes, is_runaway, count(*) as turns
from picked_turns
where not is_open and pass_count is not null
group by all
order by all
