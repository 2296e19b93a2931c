-- Small expressions that the models share.
-- Joins on 64-bit keys take a fraction of the time that joins on hex ids do. Never hash text
-- directly: DuckDB reads it 8 bytes at a time, and texts that differ only near the ends of those
-- blocks, as counters do, often collide. A second reading, half a block on, tells them apart.
create or replace temp macro text_key(text) as hash(text, '....' || text);

create or replace temp macro span_key(trace, span_id) as
if(span_id is null, null, hash(trace, text_key(span_id)));

-- Sort keys that never tie, so that no result depends on how the spans were batched.
create or replace temp macro in_order(started_at, depth, id) as
(cast(epoch_us(started_at) * 1024 + least(depth, 1023) as hugeint) << 64) + id;

create or replace temp macro in_order_of_depth(depth, microseconds, id) as
(((cast(depth as hugeint) << 54) + microseconds + (1::bigint << 53)) << 48) + (id >> 16);

create or replace temp macro key_of(place) as cast(place & 18446744073709551615 as ubigint);

create or replace temp macro can_be_root(role) as role = 'run' or role = 'agent' or role = 'step';
create or replace temp macro is_scope(role) as role = 'run' or role = 'agent' or role = 'tool';
create or replace temp macro is_model(role) as role = 'model' or role = 'model_wrapper';
create or replace temp macro is_retrieval(role) as role = 'embedding' or role = 'reranker';

-- Spending by tools, callbacks and the summarizer. An agent's total stands for its passes.
create or replace temp macro is_outside_passes(purpose) as
purpose not in ('pass', 'attempt', 'check', 'agent');

create or replace temp macro end_of(started_at, duration_ms) as
make_timestamp(epoch_us(started_at) + cast(duration_ms * 1000 as bigint));

create or replace temp macro ms_between(earlier, later) as
(epoch_us(later) - epoch_us(earlier)) / 1000;

create or replace temp macro known_sum(a, b) as coalesce(a + b, a, b);

-- `greatest` would turn unknown into 0.
create or replace temp macro at_least_zero(x) as if(x < 0, 0, x);

-- Adding floats gives a result that depends on their order, and so on how spans were batched.
-- Whole numbers add exactly, so these add picodollars and nanoseconds.
create or replace temp macro sum_usd(dollars) as sum(round(dollars * 1e12)) / 1e12;
create or replace temp macro sum_ms(ms) as sum(round(ms * 1e6)) / 1e6;

-- A part of a token count, and what it costs beyond the plain rate. An unknown rate adds nothing.
create or replace temp macro part_of(part, whole) as least(greatest(part, 0), whole);
create or replace temp macro surcharge(tokens, own, plain) as coalesce(tokens * (own - plain), 0);
create or replace temp macro lacks_rate(used, rate) as coalesce(used, 0) > 0 and rate is null;

create or replace temp macro merged_labels(earlier, later) as
if(
    earlier <> later and json_valid(earlier) and json_valid(later),
    cast(json_merge_patch(earlier, later) as varchar),
    coalesce(later, earlier)
);

create or replace temp macro label_map(labels) as
coalesce(try_cast(try_cast(labels as json) as map(varchar, varchar)), map {});

-- What the loop rule compares of a result.
create or replace temp macro result_key(exact, masked) as
if(exact is null, null, coalesce(masked, exact));

create or replace temp macro running_for() as interval 15 minute;
create or replace temp macro loop_repeats() as $loop_repeats;
create or replace temp macro polling_tools() as cast($polling_tools as varchar[]);
create or replace temp macro final_answer_tools() as $final_answer_tools;
create or replace temp macro ending_tools() as $ending_tools;
create or replace temp macro pass_measures() as $pass_measures;
create or replace temp macro billing_details() as $billing_details;
