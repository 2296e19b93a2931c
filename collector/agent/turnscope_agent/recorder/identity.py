"""Which turn this is, whose it is, and which turn it resumes."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from google.adk.sessions import Session
from google.genai.types import Content

from turnscope_agent.faults import describe, warn_once
from turnscope_agent.recorder.options import Options

MAX_LABELS, MAX_LABEL_KEY, MAX_LABEL_VALUE = 16, 64, 128


def turn_id_of(session: Session, message: Event) -> str:
    """Derive a turn's id from its stored message, so that any process can name a paused turn."""
    text = "\0".join((session.app_name, session.id, message.invocation_id, message.id))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def resumed_turn_id(context: InvocationContext, message: Content | None) -> str | None:
    """The turn whose call `message` answers. With no message, the invocation's latest turn."""
    parts = (message and message.parts) or ()
    answered = {part.function_response.id for part in parts if part.function_response}
    if message and not answered:
        return None
    invocation_id = None if message else context.invocation_id
    for event in reversed(context.session.events):
        if invocation_id is None:
            if any(call.id in answered for call in event.get_function_calls()):
                invocation_id = event.invocation_id
        elif is_message(event) and event.invocation_id == invocation_id:
            return turn_id_of(context.session, event)
    return None


def is_message(event: Event) -> bool:
    # A workflow hands a node its input as a user event too, under that node's path.
    return event.author == "user" and event.content is not None and not event.node_info.path


def user_id_of(session: Session, options: Options) -> str:
    if not options.hash_user_ids:
        return session.user_id
    key = b"" if options.hash_user_ids is True else options.hash_user_ids.encode()
    return hmac.digest(key, session.user_id.encode(errors="replace"), "sha256").hex()[:32]


def labels_of(context: InvocationContext, options: Options) -> str | None:
    """Return the turn's labels as JSON."""
    # The connector's own labels come first, so that a caller cannot crowd them out.
    config = context.run_config
    if not (options.labels or options.label_keys or (config and config.labels)):
        return None
    metadata = (config and config.custom_metadata) or {}
    state = context.session.state
    sources = (
        _own_labels(context, options),
        {key: metadata.get(key, state.get(key)) for key in options.label_keys},
        (config and config.labels) or {},
    )
    labels: dict[str, str] = {}
    for source in sources:
        for key, value in source.items():
            if isinstance(value, str | int | float):
                text = json.dumps(value) if isinstance(value, bool) else str(value)
                labels.setdefault(str(key)[:MAX_LABEL_KEY], text[:MAX_LABEL_VALUE])
    if len(labels) > MAX_LABELS:
        warn_once(f"turnscope keeps the first {MAX_LABELS} labels of a turn, and was given more.")
    kept = dict(sorted(islice(labels.items(), MAX_LABELS)))
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":")) if kept else None


def _own_labels(context: InvocationContext, options: Options) -> Mapping[str, Any]:
    if not callable(options.labels):
        return options.labels or {}
    try:
        return dict(options.labels(ReadonlyContext(context)) or {})
    except Exception as error:
        warn_once(f"turnscope's `labels` function raised {describe(error)}, and gave no labels.")
        return {}
