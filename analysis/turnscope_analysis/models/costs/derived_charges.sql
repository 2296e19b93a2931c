-- One row per model request that reported usage, priced. Its twin is `PriceBook.price`.
with counted as (
    -- A part never exceeds what the parts before it have left of its whole.
    select
        *,
        coalesce(cached_input_tokens, 0) as cached,
        coalesce(cache_write_tokens, 0) as written,
        coalesce(output_tokens, 0) as generated,
        greatest(coalesce(input_tokens, 0) - cached - written, 0) as uncached,
        -- An agent's total is of many requests, so its size says nothing of a long prompt's rate.
        if(purpose = 'agent', 0, coalesce(input_tokens, 0)) as prompt_size,
        part_of(cached_audio_tokens, cached) as audio_cached,
        part_of(cached_image_tokens, cached - audio_cached) as image_cached,
        part_of(input_audio_tokens - audio_cached, uncached) as audio_in,
        part_of(input_image_tokens - image_cached, uncached - audio_in) as image_in,
        part_of(output_audio_tokens, generated) as audio_out,
        part_of(output_image_tokens, generated - audio_out) as image_out
    from unpriced_charges
    where purpose <> 'tool_fee'  -- which is worked out again
),

rated as (
    select
        charge.*,
        rate.source,
        rate.cached_input as cached_input_price,
        uncached * rate.input
        + surcharge(audio_in, rate.input_audio, rate.input)
        + surcharge(image_in, rate.input_image, rate.input)
        + surcharge(
            part_of(input_video_tokens, uncached - audio_in - image_in), rate.input_video, rate.input
        ) as uncached_micro_usd,
        cached * rate.cached_input
        + surcharge(audio_cached, rate.cached_audio, rate.cached_input)
        + surcharge(image_cached, rate.cached_image, rate.cached_input) as cached_micro_usd,
        written * rate.cache_write
        + surcharge(part_of(cache_write_1h_tokens, written), rate.cache_write_1h, rate.cache_write)
            as written_micro_usd,
        generated * coalesce(rate.output, 0 * rate.input)
        + surcharge(audio_out, rate.output_audio, rate.output)
        + surcharge(image_out, rate.output_image, rate.output)
        + surcharge(
            part_of(output_video_tokens, generated - audio_out - image_out),
            rate.output_video,
            rate.output
        ) as output_micro_usd,
        coalesce(
            if(rate.bills_one_search, part_of(search_queries, 1), search_queries) * rate.search, 0
        ) + rate.request as fee_milli_usd,
        rate.source is not null and (
            input_tokens is null
            or (output_tokens is null and rate.output is not null)
            or not rate.is_tier_known
            or input_tokens >= rate.max_input_tokens
            or lacks_rate(search_queries, rate.search)
            or lacks_rate(input_audio_tokens, rate.input_audio)
            or lacks_rate(output_audio_tokens, rate.output_audio)
            or lacks_rate(output_image_tokens, rate.output_image)
            or lacks_rate(output_video_tokens, rate.output_video)
            or lacks_rate(cache_write_1h_tokens, rate.cache_write_1h)
            -- The model charges more for media, and its output has no breakdown.
            or coalesce(
                generated > 0
                and coalesce(output_audio_tokens, output_image_tokens, output_video_tokens) is null
                and greatest(rate.output_audio, rate.output_image, rate.output_video) > rate.output,
                false
            )
        ) as is_partly_priced,
        -- A span reports one total. Sharing it evenly among the tokens keeps the parts adding up,
        -- and lets a spike be traced to the tokens that grew.
        uncached + cached + written + generated as tokens,
        reported_cost_usd / greatest(tokens, 1) as reported_per_token
    from counted as charge
    left join rates as rate
        on
            rate.provider is not distinct from charge.provider
            and rate.model = charge.model
            and rate.server_address is not distinct from charge.server_address
            and rate.service_tier is not distinct from charge.service_tier
            and rate.day = cast(charge.started_at as date)
            and charge.started_at >= rate.starts_at
            and charge.started_at < rate.ends_at
            and prompt_size >= rate.min_input_tokens
            and prompt_size < rate.max_input_tokens
            and (charge.input_tokens is not null or charge.output_tokens is not null)
            and (rate.output is not null or generated = 0)
            -- Dollars that the app has stated overrule the model's price.
            and not (purpose = 'recorded' and reported_cost_usd is not null)
)

select
    *,
    coalesce(uncached_micro_usd / 1e6, uncached * reported_per_token) as uncached_input_cost_usd,
    coalesce(cached_micro_usd / 1e6, cached * reported_per_token) as cached_input_cost_usd,
    coalesce(written_micro_usd / 1e6, written * reported_per_token) as cache_write_cost_usd,
    coalesce(output_micro_usd / 1e6, generated * reported_per_token) as output_cost_usd,
    coalesce(fee_milli_usd / 1e3, (tokens = 0)::int * reported_cost_usd) as fee_usd,
    if(
        source is null,
        reported_cost_usd,
        uncached_input_cost_usd + cached_input_cost_usd + cache_write_cost_usd + output_cost_usd
        + fee_usd
    ) as cost_usd,
    coalesce(source, if(reported_cost_usd is null, null, 'reported')) as cost_source,
    $price_table as price_table
from rated

union all by name

select * from tool_fees
