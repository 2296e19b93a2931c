"""What `ChatomonSink` and the reader of chatomon's spans must call by the same name."""

REPORT_SPAN = "turnscope.chatomon.turn"
CHECK_SPAN = "turnscope.chatomon.check"


def verdict(action: str, escalates: bool) -> str:
    """In chatomon any action may also ask for a human. A block stays a block: it ends the turn."""
    return "escalate" if escalates and action != "block" else action


def status(error_type: str | None) -> str:
    return "ok" if not error_type else "timeout" if error_type == "TimeoutError" else "error"
