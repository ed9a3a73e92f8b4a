"""Turns a command template into arguments. A value is one argument, and no shell ever parses it."""

import os
import re
import shlex
from collections.abc import Sequence

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.templates import PLACEHOLDER, Scope
from trialrun.core.values.text import visible

Command = str | Sequence[str]

_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~#\n]|^\s*(\w+=|(exit|cd|exec|export)\b)")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "fish", "cmd", "powershell", "pwsh"})
_SCRIPT_FLAG = re.compile(r"-[a-z]*c|/[ck]|-command", re.IGNORECASE)
# Stands for a placeholder while the template is split, since one may hold spaces.
_SLOT = re.compile("\ue000(\\d+)\ue001")


def command_problems(command: Command, scope: Scope) -> list[str]:
    try:
        words = _split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        return [f"the command cannot be read ({error}). Check its quotes, or give it as a list."]
    if not words or not all(isinstance(word, str) for word in words) or not words[0].strip():
        return ["the command is empty. Give the program and its arguments, as text."]
    shell_seen = False
    for previous, word in zip(["", *words], words, strict=False):
        if shell_seen and _SCRIPT_FLAG.fullmatch(previous) and PLACEHOLDER.search(word):
            return [
                "the command puts a value into a shell script, where it would run as code. "
                """Pass it as an argument: [sh, -c, 'tool "$1"', sh, "{{name}}"]."""
            ]
        shell_seen = shell_seen or os.path.basename(word).lower().removesuffix(".exe") in _SHELLS
    in_shell = isinstance(command, str) and _uses_shell(command) and PLACEHOLDER.search(command)
    if in_shell and re.search(r"\(\(|<<|`|\beval\b", str(command)):
        return [
            "the command mixes values with eval, backticks, arithmetic or a here-document, "
            "where they would not stay text. Move that part into a script file."
        ]
    return scope.problems(command)


def build(command: Command, scope: Scope) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the variables that carry the values where a shell is needed."""
    variables: dict[str, str] = {}
    if isinstance(command, str) and _uses_shell(command):
        argv = ["/bin/sh", "-c", _shell_script(command, scope, variables)]
    else:
        words = _split(command) if isinstance(command, str) else command
        argv = [visible(scope.render(word)) for word in words]
    if any("\0" in text for text in (*argv, *variables.values())):
        raise MissingEvidence(
            "an argument of the command holds NUL, which no argument can. "
            "Send that value on standard input, as the case's input.",
            "agent",
        )
    return argv, variables


def _uses_shell(command: str) -> bool:
    return os.name == "posix" and bool(_NEEDS_SHELL.search(PLACEHOLDER.sub("x", command)))


def _split(command: str) -> list[str]:
    slots: list[str] = []

    def hold(found: re.Match[str]) -> str:
        slots.append(found[0])
        return f"\ue000{len(slots) - 1}\ue001"

    lexer = shlex.shlex(PLACEHOLDER.sub(hold, command), posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""
    return [_SLOT.sub(lambda found: slots[int(found[1])], word) for word in lexer]


def _shell_script(command: str, scope: Scope, variables: dict[str, str]) -> str:
    """Each placeholder becomes a double-quoted variable, whatever quotes surround it."""
    script, at = [], 0
    inside = [""]
    while at < len(command):
        quote = inside[-1]
        if found := PLACEHOLDER.match(command, at):
            name = f"TRIALRUN_VALUE_{len(variables)}"
            variables[name] = visible(scope.render(found[0]))
            script.append({"'": "'\"${%s}\"'", '"': "${%s}"}.get(quote, '"${%s}"') % name)
            at = found.end()
            continue
        piece = command[at]
        if quote != "'" and (piece == "\\" or command.startswith("$(", at)):
            piece = command[at : at + 2]
        if piece == quote or (piece, quote) == (")", "("):
            inside.pop()
        elif piece == "$(" or (quote in ("", "(") and piece in ("'", '"', "(")):
            inside.append(piece[-1])
        script.append(piece)
        at += len(piece)
    return "".join(script)
