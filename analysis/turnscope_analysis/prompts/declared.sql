-- Turns a row for all the declared tools into one for each, in the order sent. `before` and `after`
-- say where it begins and ends in the row that it came from, from 0 to 1.
left join (
    select
        prompt_tools as listing,
        tool.key as declared_tool,
        sum(tool.value) over (partition by listing order by place)
        / sum(tool.value) over (partition by listing) as after,
        after - tool.value / sum(tool.value) over (partition by listing) as before
    from (
        select prompt_tools, unnest(tools) as tool, generate_subscripts(tools, 1) as place
        from (
            select
                prompt_tools,
                map_entries(try(from_json(prompt_tools, '"map(varchar, uinteger)"'))) as tools
            from (select distinct prompt_tools from placed)
        )
    )
    where tool.value > 0
) on listing = prompt_tools
