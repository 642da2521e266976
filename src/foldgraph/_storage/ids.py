"""The ids of tasks and questions, which derive from their place and are the same on each rerun."""


def digest(text: str) -> str:
    """32 hex digits that stand for `text`."""
    from hashlib import blake2b

    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def as_uuid(digits: str) -> str:
    """32 hex digits in the form of a UUID."""
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def derived_id(text: str) -> str:
    """An id in the form of a UUID, the same for the same `text`."""
    return as_uuid(digest(text))


def task_id(seed: str, label: str | int) -> str:
    """The id of the task for a node, or for the `Send` at a position."""
    return derived_id(f"{seed}|{label!r}")


def question_id(task_ns: str, position: int) -> str:
    """The id of a task's first, second... call of `interrupt()`."""
    return digest(f"{task_ns}|{position}")
