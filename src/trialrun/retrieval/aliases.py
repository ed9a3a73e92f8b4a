"""People name a document by its id, its number or its file, and in any case of letters."""

from collections.abc import Iterable

from trialrun.measures.grouping import grouped
from trialrun.retrieval.markdown import Document


class Aliases:
    """An exact id wins. An alias of several documents stands for none of them."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        pairs = [(alias, document.id) for document in documents for alias in document.aliases]
        self.ids = frozenset(id for _, id in pairs)
        self._owners = grouped(pairs)

    def owners(self, name: str) -> list[str]:
        """The ids of the documents that answer to the name."""
        return [name] if name in self.ids else self._owners.get(name.casefold(), [])

    def resolve(self, name: str) -> str | None:
        return owners[0] if len(owners := self.owners(name)) == 1 else None

    def id_of(self, name: str) -> str:
        """The name itself where it is no one document's."""
        return self.resolve(name) or name

    def complaint(self, name: str) -> str:
        """Why the name does not resolve."""
        if owners := self.owners(name):
            return f"names several documents: {', '.join(owners[:5])}"
        return "is not in the corpus"
