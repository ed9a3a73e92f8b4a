"""Reads a page of the manual, and runs its `console` blocks."""

import re
import shlex
import subprocess
import sys

from support.commands import trialrun

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def squeeze(text):
    return " ".join(text.split())


def run_console(block, env=None):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        program, *args = shlex.split(command, comments=True)
        code = re.search(r"# exits (\d+)", command)
        if program == "pytest":
            argv = [sys.executable, "-m", "pytest", *args]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
        else:
            assert program == "trialrun", f"put `{command}` in an sh block"
            done = trialrun(*args, env=env)
        output = done.stdout + done.stderr
        assert done.returncode == (int(code[1]) if code else 0), f"{command}\n{output}"
        for line in shown.splitlines():
            pattern = ".*".join(re.escape(part.strip()) for part in squeeze(line).split("..."))
            assert re.search(pattern, squeeze(output)), f"{line!r} is not in:\n{output}"


def read_page(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"
    return text
