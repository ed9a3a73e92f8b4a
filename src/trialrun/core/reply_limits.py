"""How much a model, a server or a program may send back. Past it, reading stops at once."""

MAX_REPLY_BYTES = 64 * 2**20


def over_limit(what: str, limit: int = MAX_REPLY_BYTES) -> str:
    size = f"{limit:,} bytes" if limit % 2**20 else f"{limit >> 20} MB"
    return f"{what} is over the limit of {size}"
