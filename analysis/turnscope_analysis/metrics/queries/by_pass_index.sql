-- One row per place in a turn, up to the 40th: how often a pass there ended its agent's work.
select
    pass_index,
    count(*) as passes,
    avg(is_terminal::int) as terminal_rate
from picked_passes
where pass_index <= 40
group by pass_index
order by pass_index
