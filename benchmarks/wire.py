"""Just enough HTTP/1.1 on loopback. The harness shares its cores with what it measures, so it must cost little."""

import asyncio
import json
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

from benchmarks.waiting import Invalid

HOST = "127.0.0.1"
_PATIENCE = 60
# Shorter than gunicorn's 2 s of keep-alive, so that no request meets a connection as it closes.
_REUSE_WITHIN = 1


@dataclass(frozen=True)
class Message:
    start: list[str]  # the words of the first line
    headers: dict[str, str]  # names in lower case
    body: bytes
    at: float  # when it had been read, by time.monotonic()

    @property
    def json(self) -> Any:
        return json.loads(self.body)


async def _read(reader: asyncio.StreamReader) -> Message:
    first, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    if "transfer-encoding" in headers:
        raise Invalid(f"'{first}' came in chunks, which the harness does not read.")
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Message(first.split(), headers, body, time.monotonic())


class Server:
    """Answers every request with 200 and the JSON that `answer` gives."""

    tls: ssl.SSLContext | None = None
    connections = 0

    async def answer(self, request: Message) -> object:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        self._open: set[asyncio.StreamWriter] = set()
        self._server = await asyncio.start_server(self._converse, HOST, 0, backlog=1024, ssl=self.tls)
        self.url = f"{'https' if self.tls else 'http'}://{HOST}:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *fault: object) -> None:
        self._server.close()
        for writer in self._open:
            writer.close()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        self.connections += 1
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while not reader.at_eof():
                    body = json.dumps(await self.answer(await _read(reader))).encode()
                    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
                    writer.write(head % len(body) + body)
        finally:
            self._open.discard(writer)
            writer.close()


class Client:
    """Keeps one connection for each request that is under way at once. An unexpected status is an error."""

    def __init__(self, port: int, headers: dict[str, str] | None = None) -> None:
        self.port = port
        self.headers = {"Host": f"{HOST}:{port}"} | (headers or {})
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter, float]] = []

    async def get(self, path: str) -> Message:
        return await self._send("GET", path, 200, b"", {})

    async def post(self, path: str, fields: object, expect: int) -> Message:
        return await self._send("POST", path, expect, json.dumps(fields).encode(), {"Content-Type": "application/json"})

    async def submit(self, path: str, form: dict[str, str]) -> Message:
        """Post a form as a browser does, and expect a redirect."""
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Origin": f"http://{HOST}:{self.port}"}
        return await self._send("POST", path, 303, urlencode(form).encode(), headers)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _send(self, method: str, path: str, expect: int, body: bytes, headers: dict[str, str]) -> Message:
        if self._idle and time.monotonic() - self._idle[-1][2] > _REUSE_WITHIN:
            self.close()
        lines = "".join(f"{name}: {value}\r\n" for name, value in (self.headers | headers).items())
        async with asyncio.timeout(_PATIENCE):
            reader, writer = self._idle.pop()[:2] if self._idle else await asyncio.open_connection(HOST, self.port)
            writer.write(f"{method} {path} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            reply = await _read(reader)
        if reply.headers.get("connection") == "close":
            writer.close()
        else:
            self._idle.append((reader, writer, reply.at))
        if int(reply.start[1]) != expect:
            raise Invalid(f"{method} {path} got {reply.start[1]}, not {expect}: {reply.body[:500]!r}")
        return reply
