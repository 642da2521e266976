"""Why a request is not granted. The HTTP layer gives each kind its status."""


class Refused(Exception):
    """A request that cannot be granted. The text is meant for the client."""


class Invalid(Refused):
    """The request makes no sense, or asks for what is not supported."""


class Forbidden(Refused):
    """The principal may not do this."""


class NotFound(Refused):
    """The thing does not exist, or is hidden from the principal."""


class Conflict(Refused):
    """The thing is not in a state that allows this."""


class Gone(Refused):
    """The thing has expired, or was deleted while it was being read."""


class Overloaded(Refused):
    """A limit has been reached. The same request may succeed later."""


class ShuttingDown(Refused):
    """This server is stopping. Another, or this one after its restart, can go on."""


def no_thread(thread_id: str) -> NotFound:
    """The same words for a missing thread and for someone else's."""
    return NotFound(f"There is no thread {thread_id!r}. Create it first.")
