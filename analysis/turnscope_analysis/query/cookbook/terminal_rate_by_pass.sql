-- After how many passes does the model stop finding an answer?
select pass_index, count(*) as passes, avg(is_terminal::int) as terminal_rate
from passes
group by pass_index
order by pass_index
