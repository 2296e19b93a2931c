-- The fewest tokens that a model's provider caches.
case
    when regexp_matches({model}, 'gemini-[3-9]|claude.*(haiku|opus)-(4[.-][5-9]|[5-9])') then 4096
    when regexp_matches({model}, 'gemini|haiku') then 2048
    else 1024
end
