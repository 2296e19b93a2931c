-- Arithmetic that several models share.

-- `hash` alone gives names that differ in a few characters the same number too often.
create or replace temp macro text_key(text) as hash(text, '....' || text);

-- Changes are judged per service, environment and agent. Any of the three may be NULL.
create or replace temp macro scope_of(service, environment, agent) as
    hash(text_key(service), text_key(environment), text_key(agent));

create or replace temp macro incident_id_of(identity) as left(md5(to_json(identity)), 16);

-- Of a row of `cost_split`.
create or replace temp macro largest_factor(split) as
    list_max([
        (split.price_usd, 'price'), (split.cache_usd, 'cache'), (split.output_usd, 'output'),
        (split.history_usd, 'history'), (split.passes_usd, 'passes'), (split.traffic_usd, 'traffic'),
        (split.tools_usd, 'tools')
    ])[2];

-- Sessions are counted by the bits that their hashes set ("linear counting"). That is within about
-- 2% up to 10,000 an hour, and quicker than `count(distinct)`. `approx_count_distinct` is off by 13%.
create or replace temp macro session_bits(session_id) as
    bitstring_agg(if(session_id is null, null, text_key(session_id) % 4096)::int, 0, 4095);

create or replace temp macro sessions_in(bits) as
    round(4096 * ln(4096 / greatest(4096 - coalesce(bit_count(bits), 0), 0.5)));

-- Evidence is a log-likelihood ratio: positive when a change explains an hour better than the
-- usual level does. It adds up over hours.

-- For the logarithm of a mean. `threshold` is the rise at which the evidence turns positive.
create or replace temp macro level_evidence(observed, usual, weight, variance, threshold) as
    2 * threshold * (observed - usual - threshold) * weight / variance;

create or replace temp macro binomial_evidence(observed, usual, burst) as
    observed * ln(burst / usual) + (1 - observed) * ln((1 - burst) / (1 - usual));

-- The log-likelihood of `count` among `turns`, at the share that fits them best.
create or replace temp macro share_likelihood(count, turns) as
    count * ln(greatest(count, 1) / turns) + (turns - count) * ln(greatest(turns - count, 1) / turns);

-- For a share of turns: the better of a burst at three times the usual share or more, and an outage.
create or replace temp macro share_evidence(observed, usual, weight, threshold) as
    greatest(
        0.7 * weight * binomial_evidence(
            observed, usual, least(usual + greatest(3 * threshold, 2 * usual), (1 + usual) / 2)
        ),
        0.7 * weight * binomial_evidence(observed, usual, (4 + usual) / 5) - 1
    );

create or replace temp macro evidence_of(is_share, observed, usual, weight, variance, threshold) as
    case
        when is_share
            then share_evidence(observed, least(greatest(usual, 0.005), 0.995), weight, threshold)
        else level_evidence(observed, usual, weight, variance, threshold)
    end;

-- Real noise has heavy tails. This is the most that an hour so many deviations out may count,
-- from Student's t with 8 degrees of freedom.
create or replace temp macro tail_limit(squared_deviations) as 4.5 * ln(1 + squared_deviations / 8);

-- The recurring times that an hour belongs to: its hour of the day, its weekday, and both.
create or replace temp macro slots_of(hour) as
    [hour(hour), 100 * isodow(hour) + 99, 100 * isodow(hour) + hour(hour)];

create or replace temp macro count_deviation(usual) as sqrt(usual + 1 + 0.03 * usual ** 2);

-- A smoothed count is steadier, but the sharp one stands where it clearly differs, as for a job.
create or replace temp macro sharp_or_smooth(sharp, smooth) as
    if(abs(sharp - smooth) > 3 * count_deviation(smooth), sharp, smooth);

-- The count of an hour that stands out from those around it, else NULL.
create or replace temp macro job_count(sharp, smooth) as
    if(sharp - smooth > 2.5 * count_deviation(smooth), sharp, null);

-- An hour's usual count, from past days. The mean is kept near the median, because an incident
-- moves the mean, and the median of small counts is too low.
create or replace temp macro typical_count(sharp, median, mean) as
    sharp_or_smooth(sharp, least(greatest(mean, median), median + 0.5 * sqrt(median + 1)));

-- From Monday 08:00 to Friday 15:00 UTC it is a working day nearly everywhere.
create or replace temp macro is_working_time(hour) as
    24 * isodow(hour) + hour(hour) between 32 and 134;

-- An hour's usual count, from that hour's typical counts on each sort of day. NULL when unknown.
create or replace temp macro usual_count(
    is_workday, is_weekend, on_workdays, on_other_days, on_same_weekdays
) as
    case
        -- A weekday has few past occurrences, so it stands only where it clearly differs.
        when is_workday
            then sharp_or_smooth(on_same_weekdays, coalesce(on_workdays, on_same_weekdays))
        when on_same_weekdays is not null
            then sharp_or_smooth(on_same_weekdays, (on_same_weekdays + on_other_days) / 2)
        -- A weekend says nothing of how busy a working day is.
        when on_workdays is not null or is_weekend
            then greatest(on_workdays, on_other_days)
    end;

-- The variance of a count ÷ its mean. Busy hours vary in proportion to their size.
create or replace temp macro count_inflation(usual, clustering, noise) as
    noise * (clustering + 0.07 * usual);

create or replace temp macro count_evidence(arrived, usual, inflation, ratio) as
    least(
        (2 * arrived * ln(ratio) - (usual + 0.1) * (ratio ** 2 - 1)) / inflation,
        tail_limit((arrived - usual) ** 2 / ((usual + 1) * inflation))
    );

-- Whether `count` of `turns` is at least `share`, and too many for chance when `usual` is the rule.
create or replace temp macro is_burst(count, turns, usual, share, evidence) as
    coalesce(count >= 3 and count >= share * turns
        and turns * binomial_evidence(count / turns, usual, least(count / turns, 0.999)) >= evidence,
        false);

-- A storm has `storm_turns` within this time. It divides an hour, as the roll-ups require.
create or replace temp macro storm_window() as interval 20 minute;

-- A burst of spending is over when it has stayed low for this long, and the next one is another.
create or replace temp macro is_after_lull(minute, previous) as
    coalesce(minute > previous + interval 10 minute, true);

-- How many days ago a job ran that is due today: a nightly one, across a weekend too, or a weekly one.
create or replace temp macro recurring_days() as [1, 2, 3, 7, 14];

-- A greeting, or a word such as "next", which many people send and one person may send often.
-- A few words that set tools to work, such as "Where is my order?", are a request.
create or replace temp macro is_short(message_length, calls_fingerprint) as
    coalesce(message_length <= if(calls_fingerprint is null, 20, 12), false);

-- The ways in which a row of `turns` can repeat others: a user's message in any session, a session's
-- message, and a session's tool calls with their results and reply. A NULL fingerprint repeats nothing.
create or replace temp macro repeat_keys(turn) as [
    {
        'way': 'user', 'sender': coalesce(turn.user_id, ''),
        'fingerprint': if(
            turn.user_id is null and is_short(turn.message_length, turn.calls_fingerprint),
            null,
            turn.message_fingerprint
        )
    },
    {
        'way': 'session', 'sender': coalesce(turn.session_id, ''),
        'fingerprint': if(turn.session_id is null, null, turn.message_fingerprint)
    },
    {
        'way': 'work', 'sender': coalesce(turn.session_id, ''),
        'fingerprint': if(
            turn.session_id is null,
            null,
            turn.calls_fingerprint || coalesce(turn.reply_fingerprint, turn.message_fingerprint, '')
        )
    }
];
