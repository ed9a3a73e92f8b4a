"""One adapter for each kind of retriever."""
