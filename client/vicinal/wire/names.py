"""This module parses model references and makes API tokens, which the SDK and the server must do in the same way."""

import secrets

_TOKEN_BYTES = 32


def model_name_of(ref: str) -> str:
    """Return the model's name in a reference: "churn" for "churn", "churn:3" and "churn@production"."""
    return ref.partition(":")[0].partition("@")[0]


def new_token() -> str:
    """Return the secret for a new API key."""
    return f"vk_{secrets.token_urlsafe(_TOKEN_BYTES)}"
