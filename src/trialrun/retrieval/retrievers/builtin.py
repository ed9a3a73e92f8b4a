"""The built-in retriever: two tools over a folder of Markdown, which is indexed once a run."""

from collections.abc import Sequence
from functools import cached_property

from trialrun.core.agent import Session
from trialrun.core.errors import Problem
from trialrun.retrieval.corpus import Corpus
from trialrun.retrieval.queries import Query
from trialrun.retrieval.retrievers.base import Retriever, problem_with, unknown_tools
from trialrun.retrieval.retrievers.markdown_index import SearchIndex, incoming_references

SEARCH, RELATED = "search_artifacts", "get_related"


class MarkdownRetriever(Retriever):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._corpus = corpus
        self._index: SearchIndex | None = None

    def problems(self, queries: Sequence[Query]) -> list[Problem]:
        return unknown_tools(queries, (SEARCH, RELATED), "the built-in retriever") + [
            problem_with(
                query,
                f"asks what is related to '{query.query}', and no document has that id. "
                "Correct the query, or add the document.",
            )
            for query in queries
            if query.tool == RELATED and query.query not in self._corpus.ids
        ]

    def prepare(self) -> None:
        self._open_index()

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        if query.tool == RELATED:
            return list(self._incoming.get(query.query, ()))
        return self._open_index().search(query.query, query.type)

    async def close(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None

    def _open_index(self) -> SearchIndex:
        if self._index is None:
            self._index = SearchIndex(self._corpus.documents)
        return self._index

    @cached_property
    def _incoming(self) -> dict[str, list[str]]:
        return incoming_references(self._corpus.documents)
