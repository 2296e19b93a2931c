-- One row per verdict of a guard, without its cost.
select own.* replace (own.check_name as name), pass.pass_index
from own_spans as own
left join pass_order as pass on pass.id = own.parent_id and pass.turn = own.turn
where own.role = 'check'
