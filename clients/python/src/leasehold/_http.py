"""Calls a project's tools over HTTP, and retries safely."""

import json
import random
import time
import uuid
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from ._results import Result, checked

SILENCE_SECS = 10.0
PAUSE_SECS_MAX = 5.0


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to another address."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Http:
    def __init__(self, url: str, key: str, project: str, allow_http: bool) -> None:
        parts = urlsplit(url)
        is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.scheme != "https" and not (parts.scheme == "http" and (is_loopback or allow_http)):
            raise ValueError("url must start with https://; plain http needs allow_http=True")
        if not all("!" <= character <= "~" for character in key):
            raise ValueError("key has characters that no key has; copy it again")
        self._tools = f"{url.rstrip('/')}/v1/projects/{quote(project, safe='')}/tools/"
        self._key = key
        self._opener = build_opener(_NoRedirects, ProxyHandler({} if is_loopback else None))

    def call(self, tool: str, arguments: Result, patience: float) -> Result:
        """Tries for `patience` seconds. Under one request key, the call takes effect once."""
        headers = {
            "Authorization": f"Bearer {self._key}",
            "Content-Type": "application/json",
            "Idempotency-Key": uuid.uuid4().hex,
            "User-Agent": "leasehold-python",
        }
        request = Request(self._tools + quote(tool, safe=""), json.dumps(arguments).encode(), headers)
        until, pause, is_first = time.monotonic() + patience, 0.1, True
        while True:
            sent = time.monotonic()
            result = self._send(request, min(SILENCE_SECS, max(0.1, until - sent)))
            # Time in the queue is no time out of reach.
            until += min(time.monotonic() - sent, float(arguments.get("wait_secs", 0))) if is_first else 0
            is_first = False
            delay = max(result.get("retry_after_secs", 0), random.uniform(pause, 1.5 * pause))
            if result["status"] != "unavailable" or time.monotonic() + delay >= until:
                return checked(result)
            time.sleep(delay)
            pause = min(2 * pause, PAUSE_SECS_MAX)

    def _send(self, request: Request, silence: float) -> Result:
        try:
            try:
                response = self._opener.open(request, timeout=silence)
            except HTTPError as refusal:
                response = refusal
            with response:
                result = json.load(response)
            if isinstance(result, dict) and "status" in result:
                return result
            cause = "the answer is not Leasehold's"
        except ValueError:
            cause = "the answer is cut short, or is not Leasehold's"
        except (OSError, HTTPException) as error:
            cause = str(error)
        return {"status": "unavailable", "message": f"Leasehold is unavailable: {cause}."}
