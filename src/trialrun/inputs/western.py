"""Bytes are taken for Windows-1252 only if they then read as text of a Western language.

Nearly any bytes decode in it. Polish or Russian that is misread would give a `notContains` its
text wrong, so that it could never fail. Where there is doubt, the file is refused.
"""

import re

_LETTER = "A-Za-zÀ-ÖØ-öø-ÿŒœ"
_ACCENTED = "À-ÖØ-öø-ÿŒœ"
_HIGH = "¡-ÿŒœ–-€™"

# What no Western text holds, in any case of letters, and what it usually is instead.
_FOREIGN = (
    # Mac Roman's and DOS's letters, Shift-JIS's lead bytes, and bytes that have no character.
    "[ƒˆ˜‡šžÿ¤¦¨¬¯¸‹›\ufffd]",
    # Alphabets that have no ASCII in them, and scripts of two bytes a character.
    f"(?![{_ACCENTED}]{{0,2}}[ðþ])[{_ACCENTED}]{{3}}|[{_ACCENTED}]{{4}}",
    f"(?<![a-z{_HIGH}])(?!çà|þ[áúó]|[«“‘„][àéè][»”’“])(?=[{_HIGH}]{{0,8}}[{_ACCENTED}])"
    f"[{_HIGH}]{{2,}}(?![a-z{_HIGH}])",
    f"(?<![{_LETTER}])(?![àáåéèíóôöø])[{_ACCENTED}](?![{_LETTER}])",
    # Signs that stand where Central European letters do: ł, ą, ż, ş, ľ.
    f"(?<=[{_LETTER}])[¿¡‚„•¢¹¼¾§¶£¥±†‰]|(?<=[{_LETTER}])(?<!m)³|(?<=[{_LETTER}]{{2}})[ºª]",
    f"[¹³¼¾§¶£¥¢©†‰][{_LETTER}]|(?<![0-9])[ºª][{_LETTER}]",
    f"(?<=[{_LETTER}])[“”‘«»•½²®™µ÷][{_LETTER}]",
    # Letters in places where their languages never put them: ě, ů, č, ř, ę, ć, ń, ő, ű, ă, ś, ď.
    f"[ìù][{_LETTER}]|(?<![{_LETTER}])[èò](?!re)[{_LETTER}]",
    "è(?:[aeouyáéíkjhw]|i(?![nx])|n[iíý](?!c))|(?<=[ae])è|(?<=[^p]i)è(?![a-z])",
    "ø[aiíá]|(?<=[pt])øe|(?<=[ikdtu])ø(?![a-z])|(?<=i)ê(?!n)|(?<=[zj])ê(?![a-z-])|ê[kdw]|(?<=[aeiouy])æ(?![a-z])",
    "ñ(?![aeiouáéíóú])|õ(?!e)|û(?![trlmcns])(?<!dû)|ã(?![oeis])(?<![hmçlri]ã)|œ(?![ui])",
    "(?<![aeiou])[ëï]|ç(?![aouàáâãéèêóõúû])(?<![aeiourln]ç)|çi",
)
# A capital inside a word is one of Mac Roman's quotes or dashes.
_SUSPECT = re.compile(f"(?=[^\\0-\\x7f])(?:(?i:{'|'.join(_FOREIGN)})|(?<=[a-z])[À-ÖØ-Þ])")
_CONTROL = re.compile("[\0-\x08\x0e-\x19\x1b-\x1f]")
# Turkish and Czech have letters in the places of Icelandic's.
_ICELANDIC = re.compile("[ðþýÐÞÝ]")
_SURELY_ICELANDIC = re.compile(r"[áíóúæé]\w{0,8}ð|[ðþ]\w{0,8}[áíóúæé]")
# Mac Roman's ñ, ó and í are dashes and an apostrophe here.
_MARK_IN_WORD = re.compile(
    r"(?<=[a-z])(?:[–—](?:[aeo]s?|n|ol|or)?(?![A-Za-z])"
    r"|’(?!(?:s|t|d|m|re|ve|ll|am|clock)\b|(?!as\b|os\b)[aehiou][a-z])[a-z])"
)
_SURELY_1252 = re.compile("[à-ü“”]")
_UTF_8 = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
# A last letter before closing marks, as in „Spaß“, is valid UTF-8 by chance.
_BY_CHANCE = re.compile(
    rb"[A-Za-z\xe0-\xff][\xc9\xdf\xe0\xe1\xe8\xe9\xed][\x85\x92-\x94\xa0\xab\xae\xbb]+"
)


def utf_8_at(data: bytes) -> int | None:
    """Where the first character is that UTF-8 wrote."""
    for found in _UTF_8.finditer(data):
        if not _BY_CHANCE.fullmatch(data, max(found.start() - 1, 0), found.end()):
            return found.start()
    return None


def foreign_at(text: str) -> int | None:
    """Where `text`, decoded as Windows-1252, first fails to look Western."""
    found = _SUSPECT.search(text) or _CONTROL.search(text)
    if not found and (found := _ICELANDIC.search(text)) and _SURELY_ICELANDIC.search(text):
        found = None
    if not found and not _SURELY_1252.search(text):
        found = _MARK_IN_WORD.search(text)
    return found.start() if found else None
