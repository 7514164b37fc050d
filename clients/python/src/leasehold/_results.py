"""What the server answers, as types and exceptions."""

from dataclasses import dataclass
from typing import Any

Result = dict[str, Any]


class LeaseholdError(Exception):
    """A call that was not `ok`. `result` is the server's whole answer."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.get("message", result["status"]))
        self.status: str = result["status"]
        self.result = result


@dataclass(frozen=True)
class Holder:
    """An agent that is in the way."""

    owner: str
    reason: str
    expires_in_secs: int


class Conflict(LeaseholdError):
    """Nothing was claimed. `holders` is empty if only earlier waiters are in the way."""

    @property
    def holders(self) -> list[Holder]:
        rows = self.result.get("conflicts", [])
        return [Holder(row["owner"], row["reason"], row["expires_in_secs"]) for row in rows]


class Unavailable(LeaseholdError):
    """The server did not answer in time, or is over a quota."""


class LeaseLost(LeaseholdError):
    """The lease ended while its block ran, so another agent may have been granted it."""

    def __init__(self, why: str) -> None:
        super().__init__({"status": "lost", "message": f"The lease is lost: {why}."})


def checked(result: Result) -> Result:
    if result["status"] == "ok":
        return result
    kinds = {"conflict": Conflict, "unavailable": Unavailable}
    raise kinds.get(result["status"], LeaseholdError)(result)
