-- Small expressions that the models share.
create or replace temp macro ms_between(earlier, later) as
(epoch_us(later) - epoch_us(earlier)) / 1000;

create or replace temp macro known_sum(a, b) as coalesce(a + b, a, b);

-- `greatest` would turn unknown into 0.
create or replace temp macro at_least_zero(x) as if(x < 0, 0, x);

-- Adding floats gives a result that depends on their order, and so on how spans were batched.
create or replace temp macro exact_sum(dollars) as
cast(sum(cast(dollars * 1e12 as hugeint)) as double) / 1e12;

create or replace temp macro merged_labels(earlier, later) as
if(
    earlier <> later and json_valid(earlier) and json_valid(later),
    cast(json_merge_patch(earlier, later) as varchar),
    coalesce(later, earlier)
);

create or replace temp macro label_map(labels) as
coalesce(try_cast(try_cast(labels as json) as map(varchar, varchar)), map {});

create or replace temp macro running_for() as interval 15 minute;
create or replace temp macro loop_repeats() as getvariable('loop_repeats');
create or replace temp macro polling_tools() as cast(getvariable('polling_tools') as varchar[]);
create or replace temp macro final_answer_tools() as getvariable('final_answer_tools');
create or replace temp macro ending_tools() as getvariable('ending_tools');
