"""Comparing and quoting a page's words."""

import json
import unicodedata

# Soft hyphens, zero-width spaces and direction marks change nothing that a reader sees.
_UNSEEN = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
# JSON leaves these as they are, but to many readers they end a line.
_OTHER_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def tidy(text: str) -> str:
    """On one line, with single spaces."""
    return " ".join((text if text.isascii() else text.translate(_UNSEEN)).split())


def fold(text: str) -> str:
    """The form in which two texts are compared: case and spacing do not count."""
    return unicodedata.normalize("NFC", tidy(text).casefold())


def clip(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(text: str, limit: int = 200) -> str:
    """Escaped, so that a page cannot forge a line of an outline or a message."""
    quoted = _as_json(clip(text, limit))
    return quoted if quoted.isascii() else quoted.translate(_OTHER_BREAKS)
