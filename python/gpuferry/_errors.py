"""The library's statuses as exceptions."""


class Error(RuntimeError):
    """A driver, the system or another rank failed."""


class UnsupportedError(Error):
    """The pair lacks the route, or the driver lacks the feature."""


class BrokenRouteError(Error):
    """The forced route failed its proof. Nothing was written."""


class RankFailedError(Error):
    """The communicator has failed. The message names the rank at fault."""


TIMEOUT = 6
REFUSALS = frozenset((1, 3, 7))
"""The statuses of a call that has written nothing."""
BY_STATUS: dict[int, type[Exception]] = {
    1: ValueError,
    2: LookupError,
    3: UnsupportedError,
    4: MemoryError,
    TIMEOUT: TimeoutError,
    7: BrokenRouteError,
    11: RankFailedError,
}
