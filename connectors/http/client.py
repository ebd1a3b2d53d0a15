"""The one way out to a URL.

Every request has a connection to a checked address, a total deadline and a cap on the reply, and follows no redirect.
Connecting, through a proxy or not, is a step of its own, so a failure before it ends proves that nothing was sent. A
connection that has been used before proves no such thing, so only a `repeatable` request gets one.
"""

import http.client
import os
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache

import requests.certs
from urllib3.exceptions import HTTPError
from urllib3.response import HTTPResponse

from connectors.common.text import spoken_span
from connectors.http import charsets
from connectors.http.deadline import Watch
from connectors.http.exchange import Outbound, Reply
from connectors.http.guard import Blocked, Guard, operator_guard
from connectors.http.kept import Kept, Link
from connectors.http.proxy import Proxy, ProxyFault, TunnelRefused, is_own_page
from connectors.http.response import Response
from connectors.http.wire import Origin, Written, written

# Is given a reply's headers and each piece of its body as it comes, and says whether it has heard enough.
Listener = Callable[[dict[str, str], bytes], bool]
_CONNECT_TIMEOUT = 10
_FAULTS = (OSError, http.client.HTTPException, HTTPError, ValueError)
_kept = Kept()


def send(
    request: Outbound,
    guard: Guard,
    *,
    may_send: Callable[[], bool] = lambda: True,
    give_up: Callable[[], bool] = lambda: False,
    listen: Listener | None = None,
) -> Reply:
    """`may_send` is asked between connecting and the first byte; `give_up`, again and again while waiting."""
    request = written(request)
    if (origin := request.origin) is None:
        return Reply(sent=False, hopeless=True, error="its address or one of its headers is not valid")

    way = origin, guard
    with Watch(request.timeout, give_up) as watch:
        if link := _kept.take(way) if request.repeatable else None:
            link.socket.settimeout(request.timeout)
            watch.attach(link.socket)
        elif isinstance(opened := _open(origin, guard, watch), Reply):
            return opened
        else:
            link = opened
        if may_send():
            reply, sound = _exchange(link, request, watch, listen)
        else:
            reply, sound = Reply(sent=False, error="the worker was held up before sending"), False
    if sound and request.repeatable and not watch.expired:
        _kept.put(way, link)
    else:
        link.socket.close()
    if link.proxied and reply.status and is_own_page(reply.status, reply.headers):
        page = f"a proxy answered in place of {origin.host} (HTTP {reply.status})"
        return Reply(sent=True, error=f"{page}. Ask whoever runs the one in proxy_url")
    return reply


def as_operator(request: Outbound, proxy: Proxy | None = None) -> Reply:
    """To an address that the operator chose."""
    return send(request, operator_guard(proxy))


def reach_proxy(proxy: Proxy, guard: Guard, timeout: float) -> None:
    """Connects and hangs up. Raises ProxyFault."""
    with Watch(timeout) as watch:
        _connect_to_proxy(proxy, guard, watch).close()


@cache
def tls_context() -> ssl.SSLContext:
    """The system's authorities (SSL_CERT_FILE among them) and requests' own."""
    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or requests.certs.where())  # type: ignore[attr-defined]
    return context


def _open(origin: Origin, guard: Guard, watch: Watch) -> Link | Reply:
    proxy = None
    try:
        proxy, targets = guard.route(origin.host)
        opened = _tunnel(proxy, guard, targets, origin, watch) if proxy else _connect(targets, origin.port, watch)
        if origin.secure:
            with opened:  # which is empty by then, unless the name is refused
                opened = tls_context().wrap_socket(opened, server_hostname=origin.host)
    except Blocked as error:
        return Reply(sent=False, hopeless=True, error=str(error))
    except _FAULTS as error:
        return Reply(sent=False, error=_unreachable(origin.host, error, proxied=proxy is not None))
    return Link(opened, proxied=proxy is not None)


def _connect(addresses: list[str], port: int, watch: Watch) -> socket.socket:
    failure: OSError = TimeoutError()
    for address in addresses:
        if (left := watch.deadline - time.monotonic()) <= 0:
            break
        connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            connection.settimeout(min(left, _CONNECT_TIMEOUT))
            connection.connect((address, port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(left)
            watch.attach(connection)
        except OSError as error:
            connection.close()
            failure = error
        else:
            return connection
    raise failure


def _connect_to_proxy(proxy: Proxy, guard: Guard, watch: Watch) -> socket.socket:
    try:
        return _connect(operator_guard(None, guard.resolve).addresses(proxy.host), proxy.port, watch)
    except (Blocked, OSError) as error:
        what = (
            "the proxy's name could not be found"
            if isinstance(error, socket.gaierror)
            else "the proxy could not be reached"
        )
        raise ProxyFault(f"{what}. Check the host and port in proxy_url, and that the proxy is running") from None


def _tunnel(proxy: Proxy, guard: Guard, targets: list[str], origin: Origin, watch: Watch) -> socket.socket:
    refusals: list[TunnelRefused] = []
    for target in targets:
        connection = _connect_to_proxy(proxy, guard, watch)
        try:
            if target != targets[-1]:  # leave time for the others
                connection.settimeout(_CONNECT_TIMEOUT)
            proxy.tunnel(connection, target, origin.port, origin.host)
        except TunnelRefused as refusal:
            connection.close()
            refusals.append(refusal)
            if watch.expired or time.monotonic() >= watch.deadline:
                break
        except ProxyFault:
            connection.close()
            raise
        else:
            return connection
    raise refusals[0]


def _exchange(link: Link, request: Written, watch: Watch, listen: Listener | None) -> tuple[Reply, bool]:
    """With whether the connection could carry another request."""
    with suppress(*_FAULTS):
        link.socket.sendall(request.content)
        with closing(Response(link.socket, method=request.method)) as response:
            response.begin()
            # Headers that the deadline cut short can still parse as a 200.
            if not watch.expired:
                return _read(response, request.max_reply, watch, listen)
    late = watch.expired or time.monotonic() >= watch.deadline
    silence = f"no answer came within {spoken_span(request.timeout)}"
    return Reply(sent=True, error=silence if late else "the connection broke before an answer came"), False


def _read(response: Response, cap: int, watch: Watch, listen: Listener | None) -> tuple[Reply, bool]:
    content, truncated, ended, headers = bytearray(), False, False, response.fields
    read: Callable[[int], bytes] = response.read1
    if "content-encoding" in headers:
        read = HTTPResponse(response, headers, response.status, preload_content=False, auto_close=False).read1
    try:
        while len(content) <= cap and not (ended := not (chunk := read(65536))):
            content += chunk
            if listen and listen(headers, chunk):
                break
    except _FAULTS:
        truncated = True
    truncated = truncated or watch.expired or len(content) > cap or (ended and bool(response.length))
    text = charsets.decode(bytes(content[:cap]), headers.get("content-type", ""), truncated=truncated)
    reply = Reply(sent=True, status=response.status, headers=headers, text=text, truncated=truncated)
    return reply, ended and not (truncated or response.will_close)


def _unreachable(host: str, error: Exception, *, proxied: bool) -> str:
    if isinstance(error, ProxyFault):
        return str(error)
    if isinstance(error, socket.gaierror):
        return f"the name {host} could not be found"
    if isinstance(error, ssl.SSLCertVerificationError):
        remedy = ". If the proxy in proxy_url inspects traffic, name its certificate's file in SSL_CERT_FILE"
        return f"the certificate of {host} is not trusted ({error.verify_message}){remedy if proxied else ''}"
    if proxied:
        return f"no secure connection to {host} could be made through the proxy in proxy_url"
    if isinstance(error, ssl.SSLError):
        return f"no secure connection to {host} could be made"
    if isinstance(error, ConnectionRefusedError):
        return f"{host} refused the connection"
    return f"{host} could not be reached"
