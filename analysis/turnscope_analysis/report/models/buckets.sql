-- One row per hour or day of the report's period (0) and of those that it is compared with.
select
    unnest($periods::int[]) as period,
    unnest($buckets::int[]) as bucket,
    unnest($starts::timestamp[]) as since,
    unnest($ends::timestamp[]) as until
