"""What all embedders share. A vector that has no direction is never compared."""

import math
from collections.abc import Sequence
from dataclasses import replace

from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.model import Model

PROVIDER_TYPES = ("openai", "azure", "gemini", "mistral", "cohere", "ollama")
Vector = list[float]


def is_local(name: str) -> bool:
    kind, colon, model = name.partition(":")
    return kind == "local" and (not colon or bool(model.strip()))


def for_embedding(model: Model) -> Model:
    """The same model, at its provider's endpoint for embeddings."""
    if model.provider.type not in PROVIDER_TYPES:
        raise ConfigError(
            f"model '{model.name}': trialrun cannot embed with {model.provider.type}. "
            f"Use one of {', '.join(PROVIDER_TYPES)}, or the model local."
        )
    return replace(model, provider=replace(model.provider, api="embeddings"))


def require_vectors(vectors: list[Vector], texts: int) -> list[Vector]:
    if problem := vector_problem(vectors, texts):
        raise MissingEvidence(f"the embeddings cannot be used: {problem}.", "provider")
    return vectors


def vector_problem(vectors: Sequence[Vector], texts: int) -> str | None:
    if len(vectors) != texts:
        return f"there are {len(vectors)} vectors for {texts} texts"
    if len({len(vector) for vector in vectors}) > 1:
        return "the vectors differ in length"
    if not all(0 < math.hypot(*vector) < math.inf for vector in vectors):
        return "a vector is empty, all zeros or not finite"
    return None


def blend(vectors: Sequence[Vector], weights: Sequence[int]) -> Vector:
    """One vector for a text that was embedded in parts, each counting by its size."""
    scales = [w / sum(weights) / math.hypot(*v) for v, w in zip(vectors, weights, strict=True)]
    return [
        math.fsum(value * scale for value, scale in zip(column, scales, strict=True))
        for column in zip(*vectors, strict=True)
    ]
