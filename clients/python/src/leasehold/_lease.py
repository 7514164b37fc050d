"""A granted lease, and the thread that renews it."""

import threading
import time
from collections.abc import Callable

from ._http import Http
from ._results import LeaseholdError, LeaseLost, Result, Unavailable

RENEW_SECS_MAX = 10.0
RELEASE_SECS = 5.0


def _size(result: Result, *lists: str) -> int:
    return sum(len(result.get(name, [])) + int(result.get(f"{name}_more", 0)) for name in lists)


class Moment:
    """Read from two clocks, since one stops while the machine sleeps and the other can be set back."""

    def __init__(self) -> None:
        self._steady, self._wall = time.monotonic(), time.time()

    def age(self) -> float:
        return max(time.monotonic() - self._steady, time.time() - self._wall)


class Lease:
    """What `Client.lease` gives its block."""

    def __init__(self, http: Http, holder: Result, grant: Result, ttl: float, asked: Moment) -> None:
        self.agent: str = holder["agent"]
        self.claim_id: str = grant["claim_id"]
        self.fence: int = grant["fence"]
        """Rises with every grant. Give it to whatever must refuse an earlier holder."""
        self.chosen: list[str] = grant.get("chosen", [])
        """The members of `any_of`, or the slots, that were granted."""
        self.lost = threading.Event()
        """Set once the lease has ended, or may have."""
        self._http, self._holder, self._ttl = http, holder, ttl
        # The server counts from some time after the last confirmed call was sent.
        self._confirmed = asked
        self._size = _size(grant, "new_paths", "new_locks")
        self._why = ""
        self._ended = threading.Event()

    def check(self) -> None:
        """Raises `LeaseLost` if the lease has ended, or may have. It makes no call."""
        if self._confirmed.age() >= self._ttl:
            self._lose("no renewal was confirmed in time")
        if self.lost.is_set():
            raise LeaseLost(self._why)

    def _lose(self, why: str) -> None:
        self._why = self._why or why
        self.lost.set()

    def _renew(self, patience: float) -> None:
        asked = Moment()
        try:
            self._http.call("renew", self._holder, patience)
            is_held = self._size == 1 or self._is_whole(patience - asked.age())
        except Unavailable:
            return
        except LeaseholdError as refusal:
            if refusal.status != "not_found":
                return self._lose(str(refusal).rstrip("."))
            is_held = False
        if is_held:
            self._confirmed = asked
        else:
            self._lose("it expired, or was broken or released")

    def _is_whole(self, patience: float) -> bool:
        """A person can release a part of a lease, under its holder's name."""
        found = self._http.call("claim_check", {**self._holder, "claim_id": self.claim_id}, patience)
        return _size(found, "paths", "locks") >= self._size

    def _start(self, on_lost: Callable[[LeaseLost], None] | None) -> None:
        # After a wait, it is not known when the lease began.
        if self._confirmed.age() > self._ttl / 4:
            self._renew(self._ttl / 2)
        self.check()
        threading.Thread(target=self._keep, args=[on_lost], daemon=True, name="leasehold").start()

    def _keep(self, on_lost: Callable[[LeaseLost], None] | None) -> None:
        while not self._ended.wait(min(self._ttl / 4, RENEW_SECS_MAX, self._left())):
            try:
                self.check()
                self._renew(self._left())
                self.check()
            except LeaseLost as lost:
                if on_lost and not self._ended.is_set():
                    on_lost(lost)
                return

    def _left(self) -> float:
        return max(0.0, self._ttl - self._confirmed.age())

    def _end(self) -> LeaseLost | None:
        """Releases it, and returns its loss if it did not last until now."""
        self._ended.set()
        if self._left() == 0:
            self._lose("no renewal was confirmed in time")
        why = self._why
        released = release(self._http, self._holder)
        if released is not None and released < self._size:
            why = why or "it expired, or was broken or released"
        return LeaseLost(why) if why else None


def release(http: Http, holder: Result) -> int | None:
    """How many names were released. `None` if the server could not be told; the lease then expires."""
    try:
        return _size(http.call("release", holder, RELEASE_SECS), "released", "released_locks")
    except LeaseholdError as refusal:
        return 0 if refusal.status == "not_found" else None
