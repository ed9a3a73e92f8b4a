"""Chooses the retriever that a benchmark asks, and imports only what that one needs."""

import os
from collections.abc import Callable
from typing import Any

from trialrun.core.errors import ConfigError
from trialrun.inputs.usercode.code import REFERENCE, CodeReference
from trialrun.retrieval.corpus import Corpus
from trialrun.retrieval.retrievers.base import Retriever
from trialrun.retrieval.retrievers.python import PythonRetriever
from trialrun.retrieval.retrievers.tools import Setup, Tool

__all__ = ["Retriever", "retriever_for"]


def retriever_for(
    spec: str | os.PathLike[str] | Callable[..., Any] | None, corpus: Corpus | None
) -> Retriever:
    """A function, `file.py:fn`, a YAML file, or `None` for the built-in one. Runs no user code."""
    if spec is None:
        if corpus is None:
            raise ConfigError("the built-in retriever needs a corpus. Name its folder with --root.")
        from trialrun.retrieval.retrievers.builtin import MarkdownRetriever

        return MarkdownRetriever(corpus)
    if callable(spec):
        return PythonRetriever(Setup(any_tool=Tool(target=spec)))
    name = os.fspath(spec)
    if name.lower().endswith((".yaml", ".yml", ".json")):
        from trialrun.retrieval.retrievers.file import load_retriever

        return load_retriever(name, corpus.root if corpus else None)
    if not REFERENCE.fullmatch(name):
        raise ConfigError(f"'{name}' names no retriever. Write file.py:fn, or name a YAML file.")
    return PythonRetriever(Setup(any_tool=Tool(target=CodeReference(name))))
