"""Signs that a tool was called, though no call was seen. Each leaves a gap."""

import builtins
import re
from collections.abc import Collection, Iterator, Sequence

from trialrun.core.gaps import Gap
from trialrun.core.transcript import Message, ToolCall
from trialrun.core.values.jsondata import as_text, show
from trialrun.core.values.occurrences import unescaped

# What models are trained to write, and a server that is set up for them turns into a call.
_CALL_MARKUP = re.compile(
    r"(?<!`)(?:<(?:[\w-]+:)?(?:tool_calls?|tool_use|function_calls?|tool_code)>|<invoke name="
    r"|<function[= ][\w.-]|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>|<[|｜]tool[_▁]calls?[_▁]"
    r"|to=functions\.)|```tool_(?:code|call)"
)
_ARGUMENTS_KEY = re.compile(
    r"""["'](?P<key>arguments|args|parameters|params|input|tool_input|action_input)["']\s*+(?=:)"""
)
# A text value is a part of its own, so that the braces in it do not count.
_PART_OF_DATA = re.compile(
    r"""["'](?:name|tool|tool_name|action|function)["']\s*+:\s*+["'](?P<name>[\w.-]++)["'][\s,]*+"""
    rf'|{_ARGUMENTS_KEY.pattern}|:\s*+"(?:\\.|[^"\\\n])*+"|[{{}}]'
)
_CALL_AS_ACTION = re.compile(
    r"^[ \t>#*-]*+Action\**+:[ \t*`]*+([\w.-]++)[\s>#*`-]++Action Input\**+:\**+", re.MULTILINE
)
_CALL_AS_TAG = re.compile(r"<(?<!`<)(?!think(?:ing)?>)([\w.-]++)(?:\s[^<>]*+|/)?>")
_PART_OF_VALUE = re.compile(r'"(?:\\.|[^"\\\n])*+"|[][(){}\n,]')
_WORD = re.compile(r"</[\w.-]++>|(-?\w++(?:\.\d++)?)")
_CALL_AS_CODE = re.compile(r"^[ \t]*+(?:\w+ ?= ?|await |print\(|\[)*+([\w.]+)\(", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```[\w-]*\n(.*?)```|<code>(.*?)</code>", re.DOTALL)
_CALLED = re.compile(r"(?<!def )(?<!function )\b(\w++)\(")


def call_in_text(
    text: str, offered: Collection[str] | None, made: Sequence[ToolCall]
) -> Gap | None:
    """A call that the model wrote out, which the agent's own code may have run.

    One that only quotes a call that was `made` is none.
    """
    if not (found := _CALL_MARKUP.search(text)):
        for found, name, arguments in _written_calls(text, offered or ()):  # noqa: B007
            if not any(call.name == name and _quotes(arguments, call) for call in made):
                break
        else:
            return None
    written = show(found[0].strip().rstrip(","), 80)
    return Gap(("tool_calls",), f"the model wrote a call as text, {written}")


def _written_calls(text: str, offered: Collection[str]) -> Iterator[tuple[re.Match[str], str, str]]:
    """Where each call is, the tool's name, and the text of the arguments."""
    for name, key in _names_with_arguments(text) if _ARGUMENTS_KEY.search(text) else ():
        # With no tools to go by, a record may just happen to have a `name` and an `input`.
        is_likely = name.end() == key.start() or key["key"] == "arguments"
        if name["name"] in offered if offered else is_likely:
            yield name, name["name"], _value_at(text, key.end() + 1, ",")
    for found in _CALL_AS_ACTION.finditer(text) if "Action Input" in text else ():
        if not offered or found[1] in offered:
            yield found, found[1], _value_at(text, found.end(), "\n")
    for found in _CALL_AS_CODE.finditer(text) if offered else ():
        if found[1] in offered:
            yield found, found[1], _value_at(text, found.end(), "")
    for found in _CALL_AS_TAG.finditer(text) if offered else ():
        if found[1] in offered:
            end = (
                found.end() if found[0].endswith("/>") else text.find(f"</{found[1]}>", found.end())
            )
            yield found, found[1], text[found.end(1) : end if end > 0 else None]


def _names_with_arguments(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """The two keys of each object that has both, in any order and whatever else it holds."""
    objects: list[dict[str, re.Match[str]]] = [{}]
    for part in _PART_OF_DATA.finditer(text):
        if part.lastgroup:
            objects[-1][part.lastgroup] = part
            if len(objects[-1]) == 2:
                yield objects[-1]["name"], objects[-1]["key"]
        elif part[0] == "{":
            objects.append({})
        elif part[0] == "}":
            objects[-1:] = [] if len(objects) > 1 else [{}]


def _value_at(text: str, start: int, separator: str) -> str:
    """Up to a separator outside the value's own brackets, or a bracket that it did not open."""
    depth = 0
    while text[start : start + 1].isspace():
        start += 1
    for part in _PART_OF_VALUE.finditer(text, start):
        depth += (part[0] in "([{") - (part[0] in ")]}")
        if depth < 0 or (depth == 0 and part[0] == separator):
            return text[start : part.start()]
    return text[start:]


def _quotes(written: str, call: ToolCall) -> bool:
    """Whether all that is written is the call's own values, each alone or after its key."""

    def words(value: object) -> str:
        found = _WORD.findall(unescaped(as_text(value)).casefold())
        return "".join(f" {'null' if word == 'none' else word} " for word in found if word)

    given = call.arguments if isinstance(call.arguments, dict) else {"": call.arguments}
    pairs = [words(key) + words(value) for key, value in given.items()]
    rest = words(written)
    for known in sorted([*pairs, *map(words, given.values())], key=len, reverse=True):
        rest = rest.replace(known, "", 1)
    return not rest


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
