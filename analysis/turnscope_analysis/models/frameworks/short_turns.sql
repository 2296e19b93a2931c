-- One row per turn that is known to have made more model calls than its spans show.
select distinct turn, true as has_hidden_calls
from turn_members
where hides_calls and not is_own and (role = 'model' or role = 'tool')
