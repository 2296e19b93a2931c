-- One row per service and environment that has turns in the period.
select distinct service, environment from picked_turns
