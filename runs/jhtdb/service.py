"""A client of JHTDB's cutout service, which gives checked velocities or an error."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import numpy as np
import requests
from requests.adapters import Retry

from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.credentials import Token
from eddywall.runs.jhtdb.database import BYTES_PER_POINT, Database

TESTING_POINTS, PERSONAL_POINTS = 4096, 3 * 2**30 // BYTES_PER_POINT  # in one request
PASSING_STATUSES = frozenset({408, 429, *range(500, 600)})
BACKOFF_SECONDS, CONNECT_SECONDS = 2.0, 30.0
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Failure(NamedTuple):
    """Why a request failed. It stands in for the exceptions of requests, which quote the URL."""

    cause: str
    may_pass: bool = True
    response: requests.Response | None = None


class Service:
    """Use it in a `with` block. Its `points` is the most that one request may ask for."""

    def __init__(
        self,
        database: Database,
        url: str,
        token: Token,
        *,
        points: int,
        retries: int,
        timeout: float,
        say: Callable[[str], None],
    ) -> None:
        _check_url(url)
        if not 1 <= points <= PERSONAL_POINTS:
            raise ValueError(f"--points: should be from 1 to the service's limit of {PERSONAL_POINTS}, not {points}")
        if retries < 0:
            raise ValueError(f"--retries: should be 0 or more, not {retries}")
        if not 0 < timeout < math.inf:
            raise ValueError(f"--timeout: should be a positive number of seconds, not {timeout:g}")
        self.database, self.url, self.token, self.timeout, self.say = database, url, token, timeout, say
        self.points = min(points, TESTING_POINTS) if token.is_for_testing else points
        self.policy = Retry(total=retries, backoff_factor=BACKOFF_SECONDS)
        self._has_answered = False

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._open.enter_context(self.token.hidden_from_logs())
        self._session = self._open.enter_context(requests.Session())
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def velocity(self, frame: int, box: Box) -> np.ndarray:
        """float32 [z, y, x, 3]. The policy is applied here, not by the adapter, so that it covers bad replies too."""
        retry = self.policy
        while isinstance(result := self._request(frame, box), Failure):
            message = f"frame {frame}, {box}: {' '.join(self.token.hide(result.cause).split()):.300}"
            if not (result.may_pass and retry.total):
                raise OSError(f"could not download {message}. Repeat the command to resume")
            self.say(f"Trying again after {message}")
            retry, response = retry.increment(), result.response
            names_a_wait = response is not None and response.headers.get("Retry-After", "").isdecimal()
            retry.sleep(response.raw if response is not None and names_a_wait else None)
        return result

    def _request(self, frame: int, box: Box) -> np.ndarray | Failure:
        query = {"token": self.token.secret, "function": "velocity", "dataset": "channel", "filter_width": "1"}
        for axis, span in zip("zyxt", (*box, range(frame - 1, frame)), strict=True):
            query |= {f"{axis}s": str(span.start + 1), f"{axis}e": str(span.stop), f"stride{axis}": "1"}
        timeouts = (min(CONNECT_SECONDS, self.timeout), self.timeout)
        try:
            response = self._session.get(self.url, params=query, timeout=timeouts, allow_redirects=False, stream=True)
            self._has_answered = True
            body = response.content
        except requests.ReadTimeout:
            return Failure(f"no reply in {self.timeout:g} s (see --timeout and --points)")
        except requests.RequestException as error:
            if self._has_answered:
                return Failure(f"the connection broke ({type(error).__name__})")
            return Failure(f"cannot reach the service ({type(error).__name__}); check --url and the network", False)
        if (status := response.status_code) != 200:
            return Failure(f"HTTP {status}{_description(body)}", status in PASSING_STATUSES, response)
        try:
            return self._decode(body, frame, box)
        except json.JSONDecodeError, UnicodeDecodeError:
            return Failure("the reply is a web page" if body.lstrip().startswith(b"<") else "the reply is not JSON")
        except LookupError, TypeError:
            return Failure(f"the reply does not hold this frame's velocity and coordinates{_description(body)}")
        except ValueError as error:
            return Failure(f"the reply is wrong: {error}")

    def _decode(self, body: bytes, frame: int, box: Box) -> np.ndarray:
        reply = json.loads(body)
        variable, coordinates = reply["data_vars"][f"velocity_{frame:04d}"], reply["coords"]
        if variable["dims"] != ["zcoor", "ycoor", "xcoor", "values"]:
            raise ValueError(f"its axes are {variable['dims']}")
        velocity = np.array(variable["data"], dtype=np.float32)
        self.database.check_velocity(box, velocity)
        self.database.check_coordinates(box, {name: coordinates[name]["data"] for name in coordinates})
        return velocity


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("--url: should be an http or https address without a query")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        raise ValueError("--url: http would send the token unencrypted; use https")


def _description(body: bytes) -> str:
    """What the service says of an error, after a colon, if it says anything."""
    try:
        description = json.loads(body)["description"]
    except ValueError, LookupError, TypeError:
        return ""
    return f": {' '.join(map(str, description)) if isinstance(description, list) else description}"
