-- One row per tool that an agent called.
select distinct service, agent, tool from picked_tool_calls
