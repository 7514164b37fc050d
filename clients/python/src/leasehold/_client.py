"""One project on one server."""

import json
import math
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from ._http import Http
from ._lease import Lease, Moment, release
from ._results import Conflict, LeaseholdError, LeaseLost, Result

ROUND_SECS = 20

Name = str | os.PathLike[str]


def _setting(given: str | None, name: str) -> str:
    value = (given or os.environ.get(f"LEASEHOLD_{name.upper()}", "")).strip()
    if not value:
        raise ValueError(f"give {name}, set LEASEHOLD_{name.upper()}, or use Client.local()")
    return value


def _names(names: Name | Sequence[Name]) -> list[str] | None:
    listed = [names] if isinstance(names, str | os.PathLike) else names
    return [os.fspath(name) for name in listed] or None


class Client:
    """The defaults are LEASEHOLD_URL, LEASEHOLD_KEY and LEASEHOLD_PROJECT. Threads can share it."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        project: str | None = None,
        *,
        agent: str = "python",
        patience: float = 30,
        allow_http: bool = False,
    ) -> None:
        self._http = Http(_setting(url, "url"), _setting(key, "key"), _setting(project, "project"), allow_http)
        self._agent, self._patience = agent, patience

    @classmethod
    def local(cls, *, agent: str = "python") -> Self:
        """For the checkout in the working directory, on this machine's server. It runs `leasehold info`."""
        info = json.loads(subprocess.run(["leasehold", "info", "--json"], stdout=subprocess.PIPE, check=False).stdout)
        if info["status"] != "ok":
            raise LeaseholdError(info)
        if not info.get("key_file"):
            raise ValueError(f"this checkout uses {info['url']}; use Client(url, key, {info['project']!r})")
        return cls(info["url"], Path(info["key_file"]).read_text(), info["project"], agent=agent)

    def call(self, tool: str, **arguments: Any) -> Result:
        """Calls any tool, and raises unless its result is `ok`."""
        return self._http.call(tool, {"agent": self._agent, **arguments}, self._patience)

    @contextmanager
    def lease(
        self,
        paths: Name | Sequence[Name] = (),
        *,
        locks: str | Sequence[str] = (),
        any_of: Sequence[str] = (),
        slots: int | None = None,
        count: int | None = None,
        shared: bool = False,
        scope: Literal["project", "tenant"] = "project",
        reason: str = "",
        ttl: int = 60,
        wait: float | None = None,
        on_lost: Callable[[LeaseLost], None] | None = None,
    ) -> Iterator[Lease]:
        """Waits for all that is named, renews it while the block runs, and releases it.

        `wait` is in seconds, and `None` is for ever; after it comes `Conflict`. If the lease is lost,
        `on_lost` is called from another thread, and leaving the block raises `LeaseLost`.
        """
        # Each block is an agent of its own, so two blocks take turns and release only their own.
        holder = {"agent": f"{self._agent}-{secrets.token_hex(4)}", "scope": scope}
        terms: Result = {"paths": _names(paths), "locks": _names(locks), "any_of": _names(any_of), "slots": slots}
        terms |= {"count": count, "reason": reason, "ttl_secs": ttl, "mode": "shared" if shared else None}
        claim = {name: value for name, value in terms.items() if value is not None}
        try:
            grant, asked = self._wait_for({**holder, **claim, "brief": False}, wait)
            lease = Lease(self._http, holder, grant, min(ttl, grant["expires_in_secs"]), asked)
            lease._start(on_lost)
        except BaseException as error:
            # An interrupted wait may just have been granted.
            if isinstance(error, LeaseLost) or not isinstance(error, LeaseholdError):
                release(self._http, holder)
            raise
        try:
            yield lease
        finally:
            lost = lease._end()
        if lost:
            raise lost

    def _wait_for(self, claim: Result, wait: float | None) -> tuple[Result, Moment]:
        """Waits in rounds, and keeps its place in the queue from one to the next."""
        until = math.inf if wait is None else time.monotonic() + wait
        while True:
            left, asked = max(0.0, until - time.monotonic()), Moment()
            turn = {"wait_secs": math.ceil(min(left, ROUND_SECS)), "keep_place": left > ROUND_SECS}
            try:
                return self.call("claim", **claim, **turn), asked
            except Conflict as conflict:
                if "position" not in conflict.result:
                    raise
