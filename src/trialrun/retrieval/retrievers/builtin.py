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
        found = unknown_tools(queries, (SEARCH, RELATED), "the built-in retriever")
        aliases = self._corpus.aliases
        for query in queries:
            if query.tool == RELATED and not aliases.owners(query.query):
                complaint = f"asks what is related to '{query.query}', and no document has that id"
                found += [
                    problem_with(query, f"{complaint}. Correct the query, or add the document.")
                ]
            names = [
                *query.relevant,
                *query.must_not_return,
                *[query.query] * (query.tool == RELATED),
            ]
            found += [
                problem_with(query, f"has '{name}', which {aliases.complaint(name)}. Use an id.")
                for name in names
                if len(aliases.owners(name)) > 1
            ]
        return found

    def prepare(self) -> None:
        self._open_index()

    async def retrieve(self, query: Query, session: Session) -> list[str]:
        if query.tool == RELATED:
            return list(self._incoming.get(self._corpus.aliases.id_of(query.query), ()))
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
