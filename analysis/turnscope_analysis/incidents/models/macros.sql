-- Arithmetic that several models share.

-- Changes are judged per service, environment and agent. Any of the three may be NULL.
create or replace temp macro scope_of(service, environment, agent) as
    hash(service, environment, agent);

create or replace temp macro incident_id_of(identity) as left(md5(to_json(identity)), 16);

-- Evidence is a log-likelihood ratio: positive when a change explains an hour better than the
-- usual level does. It adds up over hours.

-- For the logarithm of a mean. `threshold` is the rise at which the evidence turns positive.
create or replace temp macro level_evidence(observed, usual, weight, variance, threshold) as
    2 * threshold * (observed - usual - threshold) * weight / variance;

-- For a share of turns, against a burst at three times the usual share or more.
create or replace temp macro binomial_evidence(observed, usual, burst) as
    observed * ln(burst / usual) + (1 - observed) * ln((1 - burst) / (1 - usual));

create or replace temp macro share_evidence(observed, usual, weight, threshold) as
    -- Halved, because the turns of one session tend to fail together.
    weight / 2 * binomial_evidence(
        observed, usual, least(usual + greatest(3 * threshold, 2 * usual), (1 + usual) / 2)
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

-- An hour's usual turns from past days' [count, mean of the five hours around]. The smoothed count
-- is steadier, and the hour's own count stands where it clearly differs, as for a nightly job.
create or replace temp macro sharp_or_smooth(sharp, smooth) as
    if(abs(sharp - smooth) > 2 * sqrt(smooth + 1), sharp, smooth);

create or replace temp macro typical_count(days) as
    sharp_or_smooth(
        list_median(list_transform(days, lambda day: day[1])),
        list_median(list_transform(days, lambda day: day[2]))
    );
