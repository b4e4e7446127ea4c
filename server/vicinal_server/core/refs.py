"""Model references, and checks of the names, tags and other text that a caller may choose."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from vicinal.errors import InvalidArgument
from vicinal_models.core.errors import quote

MAX_TAGS = 100
# A name has up to 128 characters, each of up to four bytes.
MAX_NAME_BYTES = 512
# The largest number that the database's version column holds.
MAX_VERSION = 2**31 - 1

_MAX_TAG_VALUE_BYTES = 1024

_NAME = r"\w[\w.-]{0,127}"
_REF = re.compile(rf"({_NAME})(?::([0-9]{{1,9}})|@({_NAME}))?")


class Ref(NamedTuple):
    """A reference to a version: `churn` for the newest, `churn:3` by number, or `churn@production` by an alias."""

    name: str
    version: int | None = None
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> Ref:
        match = _REF.fullmatch(text)
        if not match:
            raise InvalidArgument(f"{quote(text)} is not a model reference. Write churn, churn:3 or churn@production.")
        name, version, alias = match.groups()
        return cls(name, int(version) if version else None, alias)

    def __str__(self) -> str:
        if self.version is not None:
            return f"{self.name}:{self.version}"
        return f"{self.name}@{self.alias}" if self.alias else self.name


def check_name(text: str, what: str = "a model's name") -> str:
    """Return the text if it can be the name of a model, an alias or a key."""
    if not re.fullmatch(_NAME, text):
        raise InvalidArgument(
            f"{quote(text)} cannot be {what}. Use 1 to 128 letters, digits, '_', '-' and '.', "
            "and start with a letter or digit."
        )
    return text


def check_text(text: str, what: str, longest: int = 128) -> str:
    """Return the text if it can go into a SQL column. PostgreSQL cannot hold a NUL, nor index a long value."""
    if len(text.encode()) > longest or "\0" in text:
        raise InvalidArgument(f"{what} may have at most {longest} bytes and no NUL; it is {quote(text)}.")
    return text


def check_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Return the tags as a dict, if a version can have them."""
    if len(tags) > MAX_TAGS or "" in tags:
        raise InvalidArgument(f"A version may have at most {MAX_TAGS} tags, and each needs a key.")
    for key, value in tags.items():
        check_text(key, "A tag's key")
        check_text(value, "A tag's value", _MAX_TAG_VALUE_BYTES)
    return dict(tags)


def page_number(token: str) -> int:
    """Return the number in a page token, or 0 for the empty token of a first page."""
    if not re.fullmatch(r"[0-9]{0,18}", token):
        raise InvalidArgument("`page_token` is not one that this server gave out.")
    return int(token or 0)
