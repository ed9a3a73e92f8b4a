"""Signs that a tool was called, though no call was seen. Each leaves a gap."""

import builtins
import re
from collections.abc import Collection, Iterator, Sequence

from trialrun.core.gaps import Gap
from trialrun.core.transcript import Message, ToolCall
from trialrun.core.values.jsondata import show

# What models are trained to write, and a server that is set up for them turns into a call.
_CALL_MARKUP = re.compile(
    r"(?<!`)(?:<(?:[\w-]+:)?(?:tool_calls?|tool_use|function_calls?|tool_code)>|<invoke name="
    r"|<function[= ][\w.-]|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>|<[|｜]tool[_▁]calls?[_▁]"
    r"|to=functions\.)|```tool_(?:code|call)"
)
_CALL_AS_DATA = re.compile(
    r'"(?:name|tool|tool_name|action|function)"\s*:\s*"([\w.-]+)"\s*,\s*'
    r'"(?:arguments|args|parameters|params|input|tool_input|action_input)"\s*:'
    r"|^[ \t]*Action:[ \t]*([\w.-]+)\s+Action Input:",
    re.MULTILINE,
)
_CALL_AS_CODE = re.compile(r"^[ \t]*+(?:\w+ ?= ?|await |print\(|\[)*+([\w.]+)\(", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```[\w-]*\n(.*?)```|<code>(.*?)</code>", re.DOTALL)
_CALLED = re.compile(r"(?<!def )(?<!function )\b(\w++)\(")


def call_in_text(text: str, offered: Collection[str] | None, called: Collection[str]) -> Gap | None:
    """A call that the model wrote out, which the agent's own code may have run."""
    if not (found := _CALL_MARKUP.search(text)):
        as_data = (
            m for m in _CALL_AS_DATA.finditer(text) if not offered or (m[1] or m[2]) in offered
        )
        as_code = (m for m in _CALL_AS_CODE.finditer(text) if offered and m[1] in offered)
        new = (m for m in (*as_data, *as_code) if m[m.lastindex or 0] not in called)
        if (found := next(new, None)) is None:
            return None
    return Gap(("tool_calls",), f"the model wrote a call as text, {show(found[0].strip(), 80)}")


def unshown_code(text: str, output: str, instructions: str) -> Gap | None:
    """Code that calls what the system prompt names, and is not in the answer, was meant to run."""
    named = set(re.findall(r"\w+", instructions)) - set(dir(builtins))
    for code in map("".join, _CODE_BLOCK.findall(text) if named else ()):
        called = (name for name in _CALLED.findall(code) if name in named)
        if code.strip() not in output and (name := next(called, None)):
            return Gap(("tool_calls",), f"the agent's model wrote code that calls {show(name, 60)}")
    return None


def results_without_calls(
    messages: Sequence[Message], calls: Sequence[ToolCall]
) -> Iterator[Message]:
    ids, names = {call.id for call in calls}, {call.name for call in calls}
    for message in messages:
        if message.role == "tool":
            by_name = message.name in names if message.name else bool(calls)
            by_id = message.tool_call_id is not None and message.tool_call_id in ids
            if not (by_id or (by_name and (None in ids or message.tool_call_id is None))):
                yield message
