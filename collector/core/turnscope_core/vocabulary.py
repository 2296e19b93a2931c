"""Judgements that the connector and the readers of other spans must make alike."""

# A tool call that ended so was not made, or will be made in a later turn, so it has no fee.
UNRUN_STATUSES = frozenset({"blocked", "paused"})
# Calling one of these is how the model gives its answer, so the pass is terminal.
FINAL_ANSWER_TOOLS = frozenset(
    {"final_answer", "final_result", "finish_task", "set_model_response"}
)
# A turn that ends on one of these was answered.
ENDING_TOOLS = FINAL_ANSWER_TOOLS | {"exit_loop"}
# The tool's name for a run of code by an agent's executor.
CODE_TOOL = "code_execution"
# Finish reasons, in lower case, by which a provider's filter withholds the reply.
REFUSAL_REASONS = frozenset(
    {
        "blocklist",
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "image_prohibited_content",
        "image_safety",
        "jailbreak",
        "model_armor",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "spii",
    }
)
