"""A program as the retriever, run once a query: arguments as JSON on stdin, and JSON on stdout."""

import os
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from trialrun.agents import command_line
from trialrun.core.agent import Session
from trialrun.core.values import jsondata
from trialrun.core.values.templates import PLACEHOLDER, names_in
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.tools import Tool, ToolRetriever, named_secrets, without_type
from trialrun.system.programs import Process

_STDERR_LINES_SHOWN = 8


class CommandRetriever(ToolRetriever):
    def fixed_templates(self, tool: Tool) -> Any:
        return without_type(tool.target)

    def call_problems(self, tool: Tool, query: Query) -> list[str]:
        if query.type is None and isinstance(tool.target, list):
            for flag, word in pairwise(tool.target):
                is_type = PLACEHOLDER.fullmatch(word) and names_in(word) == {"type"}
                if is_type and flag.startswith("-") and "=" not in flag and flag != "--":
                    return [
                        f"it has no type, which would leave {flag} without its value. "
                        f'Write the two as one word: "{flag}={word}".'
                    ]
        return command_line.command_problems(_command(tool, query), self.scope(query))

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return named_secrets([[tool.arguments, tool.target] for tool in self.setup.all_tools], env)

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        tool, process = self.tool_for(query), Process()
        argv, variables = command_line.build(_command(tool, query), self.scope(query))
        env = {"PYTHONIOENCODING": "utf-8", **os.environ, **variables}
        stdin = jsondata.encode(self.arguments(tool, query)) + b"\n"
        try:
            code = await process.run(argv, stdin, cwd=self.setup.folder, env=env)
        except OSError as error:
            raise self.failure(
                f"the retriever '{argv[0]}' could not start: {error.strerror or error}. "
                "Check its path and its permissions."
            ) from None
        if code is None:
            raise self.failure(f"the retriever was ended, because its {process.overflow}.")
        if code != 0:
            lines = process.stderr.decode(errors="backslashreplace").splitlines()
            stderr = "\n".join(lines[-_STDERR_LINES_SHOWN:])
            raise self.failure(f"the retriever exited with code {code}.", stderr)
        return self.read_json(tool, bytes(process.stdout))


def _command(tool: Tool, query: Query) -> command_line.Command:
    command: command_line.Command = without_type(tool.target) if query.type is None else tool.target
    return command
