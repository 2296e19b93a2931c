"""What the prompts say about a change in input."""

from dataclasses import dataclass, replace

from turnscope_analysis.incidents.sentences import name_of


@dataclass(frozen=True)
class Words:
    phrase: str  # ends a title, after "from"
    sentence: str
    next_step: str
    undone: str = ""  # the sentence for the same change in the other direction


@dataclass(frozen=True)
class InputChange:
    words: Words
    part: str | None = None
    subject: str | None = None  # a tool
    # Whether more of the earlier turns is sent. None if that cannot be told.
    has_more_history: bool | None = None

    def in_agent(self, agent: str | None) -> "InputChange":
        """The same, for turns that have several agents."""
        where = f" That is in the agent {name_of(agent)}."
        words = replace(
            self.words, sentence=self.words.sentence + where, undone=self.words.undone + where
        )
        return replace(self, words=words)


def about(tokens: float) -> str:
    """Two significant digits, since a part's tokens are an estimate."""
    return f"{float(f'{tokens:.2g}'):,.0f}"
