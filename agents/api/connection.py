"""HTTP to one server. It sends only the headers that it is given, and reads only so much."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache
from ssl import SSLContext
from typing import Any, NamedTuple

import httpx2

MIB = 1 << 20
_SECONDS_TO_CONNECT = 20
_MOST_REDIRECTS = 20


class Response(NamedTuple):
    """A server's whole answer."""

    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class NoResponse(Exception):
    """A request has had no whole answer. The message may quote what was sent."""


class NotSent(NoResponse):
    """The request did not reach the server, so it cost nothing."""


@cache
def _trusted_certificates(*_sources: str | None) -> SSLContext:
    """Reading them takes longer than all else in building an agent."""
    return httpx2.create_ssl_context()


class Connection:
    """Requests to the routes under one address, whose responses may have `most_bytes`."""

    def __init__(self, url: str, headers: Mapping[str, str], most_bytes: int) -> None:
        self.url, self._most_bytes = url, most_bytes
        self.http = httpx2.AsyncClient(
            headers={"Accept": "application/json", **headers},
            verify=_trusted_certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))),
            timeout=httpx2.Timeout(None, connect=_SECONDS_TO_CONNECT),
            limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
        )

    async def send(self, path: str, body: Any, seconds: float) -> Response:
        """POST `body` as JSON, or GET if it is None. `seconds` is for the whole exchange."""
        method = "GET" if body is None else "POST"
        try:
            async with asyncio.timeout(seconds):
                request = self.http.build_request(method, self.url + path, json=body)
                return await self._follow(request)
        except TimeoutError:
            raise NoResponse(f"no reply within {seconds:g} seconds") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise NotSent(f"no connection: {error!r}") from None
        except httpx2.HTTPError as error:
            raise NoResponse(f"the connection failed: {error!r}") from None

    async def close(self) -> None:
        await self.http.aclose()

    async def _follow(self, request: httpx2.Request) -> Response:
        """The library would read a redirect's body whole. It drops the key for another host."""
        for _ in range(_MOST_REDIRECTS):
            async with aclosing(await self.http.send(request, stream=True)) as response:
                if response.next_request is None:
                    text = await self._read(response)
                    return Response(response.status_code, response.headers, text)
                request = response.next_request
        raise NotSent(f"more than {_MOST_REDIRECTS} redirects")

    async def _read(self, response: httpx2.Response) -> str:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > self._most_bytes:
                raise NoResponse(f"the response is over the limit of {self._most_bytes // MIB} MiB")
        return content.decode("utf-8-sig", errors="replace")
