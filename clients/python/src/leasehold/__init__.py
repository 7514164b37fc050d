"""Hold a Leasehold lease for as long as a block runs."""

from ._client import Client
from ._lease import Lease
from ._results import Conflict, Holder, LeaseholdError, LeaseLost, Unavailable

__all__ = ["Client", "Conflict", "Holder", "Lease", "LeaseLost", "LeaseholdError", "Unavailable"]
