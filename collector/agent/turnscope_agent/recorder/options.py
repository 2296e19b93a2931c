"""What the user asked of the observer. Plain values, so that an attached app pickles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from google.adk.agents.readonly_context import ReadonlyContext

from turnscope_agent.export import ExportConfig
from turnscope_agent.recorder.ids import IdGenerator
from turnscope_agent.recorder.report import TurnReport
from turnscope_core.errors import TurnscopeError

Labels = Mapping[str, Any] | Callable[[ReadonlyContext], Mapping[str, Any] | None]


@dataclass(frozen=True, kw_only=True)
class Options:
    export: ExportConfig = field(default_factory=ExportConfig)
    service: str | None = None
    release: str | None = None
    environment: str | None = None
    labels: Labels | None = None
    label_keys: tuple[str, ...] = ()
    hash_user_ids: bool | str = field(default=False, repr=False)
    capture_content: bool = False
    redact: Callable[[str], str] | None = None
    polling_tools: tuple[str, ...] = ()
    on_turn: Callable[[TurnReport], object] | None = None
    id_generator: IdGenerator | None = None

    def __post_init__(self) -> None:
        for name in ("redact", "on_turn"):
            if not ((value := getattr(self, name)) is None or callable(value)):
                raise TurnscopeError(f"`{name}` is a {type(value).__name__}. Give a function.")
        if not (self.labels is None or isinstance(self.labels, Mapping) or callable(self.labels)):
            raise TurnscopeError(
                '`labels` must be a dict, such as {"team": "support"}, or a function that returns '
                "one. To copy keys from the state, use `label_keys`."
            )
        if not isinstance(self.capture_content, bool):
            raise TurnscopeError(
                f"`capture_content` is {self.capture_content!r}. Give True or False."
            )
        if not isinstance(self.hash_user_ids, bool | str):
            raise TurnscopeError("`hash_user_ids` must be True, False, or a secret key as text.")
        if self.hash_user_ids == "":  # an unset variable, which must not switch hashing off
            raise TurnscopeError("`hash_user_ids` is empty. Give a secret key, True or False.")
