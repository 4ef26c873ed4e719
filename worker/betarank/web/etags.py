"""Tags for conditional requests. They come from an answer's content, so every server gives the same."""

import re
from hashlib import blake2b

# What the tag leaves out: `version`, which rises with other threads, and the text of cursors, which has a
# random salt. No id can match, as JSON escapes the quotes inside a string.
_INCIDENTAL = re.compile(rb',"(?:version":\d+|next":"[\w-]*")')
_QUOTED = re.compile(r'"[^"]*"')


def of(answer: bytes) -> str:
    """The tag of an answer. It is weak, as two answers with one tag can differ in their bytes.

    >>> of(b'{"total":1,"version":7,"next":"abc"}') == of(b'{"total":1,"version":8,"next":"xyz"}')
    True
    """
    return f'W/"{blake2b(_INCIDENTAL.sub(b"", answer), digest_size=16).hexdigest()}"'


def is_among(etag: str, if_none_match: list[str]) -> bool:
    """Whether any line of that header names the tag, as weak or strong, or is `*`."""
    quoted = etag.removeprefix("W/")
    return any(line.strip() == "*" or quoted in _QUOTED.findall(line) for line in if_none_match)
