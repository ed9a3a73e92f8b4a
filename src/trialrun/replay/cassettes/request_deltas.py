"""A request is stored as what it adds to earlier ones, so a cassette grows with its conversation.

Beside its shortened `body`, a stored request may have:

- `earlier`: for a field of the body, either `same` as in the request before, or a recipe for its
  list. In a recipe, `{request, first}` is the start of that earlier request's list, `[from, to]`
  are items that earlier requests brought, and a number is so many of the items in the body.
- `continues`: `[path, length]` for each long text that starts as it did in the request before.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice
from typing import Any, cast

from trialrun.core.values.jsondata import encode_exact

Request = dict[str, Any]

_PROMPT_FIELDS = frozenset(
    {"system", "instructions", "systemInstruction", "system_instruction", "preamble"}
    | {"tools", "toolConfig", "functions", "response_format"}
)
_SHORTEST_VALUE = 80
_SHORTEST_TEXT = 500


def is_prompt(key: str, holder: dict[str, Any]) -> bool:
    """Whether a field is a system prompt or defines tools. Those are kept whole, to be shared."""
    if key == "content":
        return holder.get("role") in ("system", "developer")
    return key in _PROMPT_FIELDS


def shorten_requests(requests: Iterable[Request]) -> None:
    """Changes each request, and nothing inside its body."""
    numbers: dict[bytes, int] = {}
    # For the start of a list, by the start that is one shorter: its own number and its request.
    starts: dict[tuple[object, bytes], tuple[int, int]] = {}
    total = 0
    last_fields: dict[str, bytes] = {}
    last_own: Any = None
    for place, request in enumerate(requests):
        if not isinstance(body := request.get("body"), dict):
            continue
        own, earlier, fields = dict(body), dict[str, Any](), {}
        for key, value in body.items():
            if key in _PROMPT_FIELDS or not isinstance(value, list):
                fields[key] = text = encode_exact(value)
                may_repeat = key in _PROMPT_FIELDS or len(text) > _SHORTEST_VALUE
                if may_repeat and text == last_fields.get(key):
                    own[key], earlier[key] = None, "same"
                continue
            texts, start, known = (
                list(map(encode_exact, value)),
                cast(object, key),
                dict[str, int](),
            )
            for length, text in enumerate(texts, 1):
                start, source = starts.setdefault((start, text), (len(starts), place))
                known = {"request": source, "first": length} if source < place else known
            kept = known.get("first", 0)
            own[key], recipe = _new_items(value[kept:], texts[kept:], numbers, total)
            recipe = [known, *recipe] if known else recipe
            total += len(own[key])
            if len(own[key]) < len(value):
                earlier[key] = recipe
        continues: list[Any] = []
        request["body"] = _new_texts(own, last_own, [], continues)
        request |= {name: v for name, v in (("earlier", earlier), ("continues", continues)) if v}
        last_fields, last_own = fields, own


def _new_items(
    items: list[Any], texts: list[bytes], numbers: dict[bytes, int], total: int
) -> tuple[list[Any], list[Any]]:
    """The items that no earlier list had, which are numbered from `total`, and the recipe."""
    new: list[Any] = []
    recipe: list[Any] = []
    for item, text in zip(items, texts, strict=True):
        number = numbers.setdefault(text, total + len(new))
        last = recipe[-1] if recipe else None
        if number >= total or not isinstance(item, dict):
            new.append(item)
            recipe.append(recipe.pop() + 1 if isinstance(last, int) else 1)
        elif isinstance(last, list) and last[1] == number:
            last[1] += 1
        else:
            recipe.append([number, number + 1])
    return new, recipe


def _new_texts(value: Any, before: Any, path: list[Any], continues: list[Any]) -> Any:
    if isinstance(value, dict) and isinstance(before, dict):
        return {
            key: item
            if is_prompt(key, value)
            else _new_texts(item, before.get(key), [*path, key], continues)
            for key, item in value.items()
        }
    if isinstance(value, list) and isinstance(before, list):
        pairs = enumerate(zip(value, before, strict=False))
        both = [_new_texts(item, old, [*path, at], continues) for at, (item, old) in pairs]
        return both + value[len(both) :]
    if isinstance(value, str) and isinstance(before, str) and len(before) >= _SHORTEST_TEXT:
        lengths = range(1, len(before) + 1)
        length = bisect_left(lengths, True, key=lambda n: not value.startswith(before[:n]))
        if length >= _SHORTEST_TEXT:
            continues.append([path, length])
            return value[length:]
    return value


def restore_requests(requests: Iterable[Request]) -> None:
    """Undoes `shorten_requests`. A damaged request raises `LookupError` or `TypeError`."""
    items: list[Any] = []
    last_body: Any = None
    last_own: Any = None
    bodies: dict[int, Any] = {}
    for place, request in enumerate(requests):
        if not isinstance(own := request.get("body"), dict):
            continue
        for path, length in request.pop("continues", ()):
            holder, before = own, last_own
            for step in path[:-1]:
                holder, before = holder[step], before[step]
            holder[path[-1]] = before[path[-1]][:length] + holder[path[-1]]
        request["body"] = bodies[place] = body = dict(own)
        for key, value in own.items():
            items += value if isinstance(value, list) and key not in _PROMPT_FIELDS else ()
        for key, recipe in request.pop("earlier", {}).items():
            if recipe == "same":
                body[key] = last_body[key]
                continue
            new, body[key] = iter(own[key]), []
            for step in recipe:
                if isinstance(step, dict):
                    body[key] += bodies[step["request"]][key][: step["first"]]
                else:
                    body[key] += islice(new, step) if isinstance(step, int) else items[slice(*step)]
        last_body, last_own = body, own
