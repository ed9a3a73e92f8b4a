"""Context assets: whether one earns its place in a prompt, and may be promoted."""

__all__ = [
]
