"""Texts that both ends read or make in the same way."""

import secrets


def name_of(ref: str) -> str:
    return ref.partition(":")[0].partition("@")[0]


def new_token() -> str:
    return f"vk_{secrets.token_urlsafe(32)}"
