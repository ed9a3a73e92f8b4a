"""A script is the model's side of a conversation, with no model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trialrun.core.transcript import read_arguments


@dataclass(frozen=True, slots=True)
class ScriptStep:
    """`text` is the tool's name, the reply or the user's message."""

    action: Literal["callsTool", "replies", "user"]
    text: str
    arguments: Any = None


@dataclass(frozen=True, slots=True)
class Script:
    """Each method returns a longer script, and leaves this one as it is."""

    steps: tuple[ScriptStep, ...] = ()

    def calls_tool(self, name: str, args: Mapping[str, Any] | str | None = None) -> "Script":
        """The model asks for a tool. Text that is not a JSON object plays broken arguments."""
        return Script((*self.steps, ScriptStep("callsTool", name, read_arguments(args))))

    def replies(self, text: str) -> "Script":
        """The model gives its final answer for this turn."""
        return Script((*self.steps, ScriptStep("replies", text)))

    def user(self, text: str) -> "Script":
        """The user sends the next message."""
        return Script((*self.steps, ScriptStep("user", text)))


def script() -> Script:
    """Start an empty script."""
    return Script()
