"""Which entries of a config or a context are secrets, and so are never shown or kept.

A secret is a value of Pydantic's secret types, or one with a name such as `api_key`. A name is
judged by its last words, so `openaiApiKey` and `x-auth-token` are secrets, while `max_tokens`,
`token_limit` and `cache_key` are not.
"""

import re
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDINGS = re.compile(
    r"""(^|_)(
        (api|access|secret|private|signing|encryption|license|subscription|auth|service_role)_?keys?
        | secrets? | passwords? | passwd | passphrase | credentials? | authorization | cookies?
        | token | (access|refresh|auth|api|oauth|mcp)_?tokens? | jwt | bearer
        | connection_string | dsn
    )$""",
    re.VERBOSE,
)
# Here a token is a piece of text or a place in a list, and opens nothing.
_HARMLESS_TOKENS = re.compile(
    r"(^|_)(max|min|num|per|first|last|next|page|stop|start|end|eos|bos|pad|unk|sep|mask)_token$"
)
_SECRET_TYPES = frozenset({"SecretStr", "SecretBytes", "Secret"})


def is_secret(name: object, value: Any = None) -> bool:
    """Whether the entry `name`, which holds `value`, is a secret. A flag or a count never is."""
    if isinstance(value, str):
        return isinstance(name, str) and _is_secret_name(name)
    if isinstance(value, int | float):
        return False
    return is_secret_type(type(value)) or (isinstance(name, str) and _is_secret_name(name))


def is_secret_type(cls: object) -> bool:
    """Whether `cls` is one of Pydantic's secret types. This does not import Pydantic."""
    return any(
        base.__name__ in _SECRET_TYPES and base.__module__.startswith("pydantic")
        for base in getattr(cls, "__mro__", ())
    )


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    words = "_".join(_WORD.findall(name[-100:])).lower()
    return bool(_ENDINGS.search(words)) and not _HARMLESS_TOKENS.search(words)
