-- One row per loop or run of long turns. A long turn has no proof, but a tool that it called most.
select * replace (if(kind = 'long_turn', busiest_tool, subject) as subject)
from suspect_findings
where kind in ('runaway_loop', 'long_turn')
