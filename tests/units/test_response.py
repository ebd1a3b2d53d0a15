"""Our reading of an answer's head, against the standard library's."""

import http.client
import io
from itertools import product

import pytest

from connectors.http.response import Response


class Wire:
    def __init__(self, content):
        self.content = content

    def makefile(self, mode):
        return io.BufferedReader(io.BytesIO(self.content))


def begun(content, kind=Response):
    (response := kind(Wire(content), method="POST")).begin()
    return response


def test_it_frames_an_answer_as_the_standard_library_does():
    starts = [b"HTTP/1.1 200 OK", b"HTTP/1.0 404 Not Found", b"HTTP/1.1 500", b"HTTP/1.1  204  No Content"]
    framings = [
        (b"Content-Length: 5", b"hello, and more"),
        (b"content-length:5", b"hello"),
        (b"Content-Length: +2", b"hello"),
        (b"Content-Length: 5\r\nContent-Length: 0", b"hello"),
        (b"Transfer-Encoding: chunked\r\nTransfer-Encoding: identity", b"2\r\nok\r\n0\r\n\r\n"),
        (b"Content-Length: -1", b"hello"),
        (b"Content-Length: many", b"hello"),
        (b"Transfer-Encoding: Chunked", b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n"),
        (b"X-Other: caf\xe9: 1", b"hello"),
    ]
    connections = [b"Connection: Close\r\nConnection: Upgrade", b"Connection: keep-alive", b"Server: any"]
    for start, (framing, body), connection, end in product(starts, framings, connections, [b"\r\n", b"\n"]):
        content = end.join([b"HTTP/1.1 100 Continue", b"", start, framing, connection, b"", body])
        ours, theirs = begun(content), begun(content, http.client.HTTPResponse)
        assert ours.fields == {name.lower(): value for name, value in theirs.headers.items()}, content
        assert (ours.status, ours.will_close) == (theirs.status, theirs.will_close), content
        assert ours.read() == (b"" if ours.status == 204 else theirs.read()), content


def test_a_folded_header_is_one_line_and_a_stray_line_hides_no_other():
    response = begun(b"HTTP/1.1 200 OK\r\nX-Note: one\r\n\ttwo\r\nstray\r\nContent-Length: 2\r\n\r\nokmore")
    assert (response.fields["x-note"], response.read()) == ("one two", b"ok")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\r\n",
        b"220 mail.example ESMTP\r\n",
        b"HTTP/1.1 20 OK\r\n\r\n",
        b"HTTP/1.1 2000 OK\r\n\r\n",
        b"HTTP/2 200\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 101 + b"\r\n",
        b"HTTP/1.1 200 OK\r\nA: " + b"b" * 70_000 + b"\r\n\r\n",
    ],
    ids=lambda content: repr(content[:24]),
)
def test_what_is_no_answer_is_not_taken_for_one(content):
    with pytest.raises(http.client.HTTPException):
        begun(content)
