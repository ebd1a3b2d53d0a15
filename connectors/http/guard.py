"""Which addresses may be called, and by which way. It judges resolved addresses, never the spelling of a host."""

import socket
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from msgspec import Struct

from connectors.http.proxy import Proxy, ProxyFault

_NAT64 = ip_network("64:ff9b::/96")
# Cloud metadata services that live outside the link-local range.
_METADATA = {ip_address("fd00:ec2::254"), ip_address("100.100.100.200")}


class Blocked(Exception):
    """The host may not be called; the message says how to allow it, where that is possible."""


def system_resolver(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Guard(Struct, frozen=True):
    allow_hosts: tuple[str, ...] = ()
    loopback: bool = False
    resolve: Callable[[str], list[str]] = system_resolver
    proxy: Proxy | None = None
    confined: bool = False  # it is a workspace's, so allow_hosts is no remedy

    def route(self, host: str) -> tuple[Proxy | None, list[str]]:
        """The proxy to go through, if any, and what to connect to. Raises as `addresses` does.

        A proxy is given the checked addresses, because a name might mean another by the time it looks it up.
        Only a name that the operator vouches for is passed on.
        """
        try:
            found = self.addresses(host)
        except OSError:
            if not self.proxy:
                raise
            if self.proxy.looks_up(host):
                return self.proxy, [host]
            raise ProxyFault(
                f"the name {host} could not be found. Check its spelling. If only the proxy can look it up, "
                f'add this line to stopline.yaml: proxy_hosts: ["{host}"]'
            ) from None
        if not self.proxy:
            return None, found
        if nearby := [address for address in found if _kind(address) != "public"]:
            return None, nearby
        # IPv4 first: this machine's own order says nothing about what the proxy can reach.
        return self.proxy, [host] if self.proxy.looks_up(host) else sorted(found, key=lambda address: ":" in address)

    def addresses(self, host: str) -> list[str]:
        """The host's addresses that may be dialled. Raises Blocked if there is none, OSError if it has none."""
        host = host.lower().strip("[]")
        found = [host] if _kind(host) else self.resolve(host)
        if allowed := [address for address in found if self._allows(host.rstrip("."), address)]:
            return allowed
        if any(_kind(address) == "never" for address in found):
            raise Blocked(f"{host} is a link-local, metadata or reserved address, which Stopline never calls")
        if self.confined:
            raise Blocked(
                f"{host} is a private address, which this workspace may not call. Use a public one, or ask the "
                "server's admin to grant private_hosts"
            )
        raise Blocked(
            f'{host} is a private address. To allow it, add this line to stopline.yaml: allow_hosts: ["{host}"]'
        )

    def _allows(self, host: str, address: str) -> bool:
        kind = _kind(address)
        if kind == "public" or (kind == "loopback" and self.loopback):
            return True
        return kind != "never" and _listed(self.allow_hosts, host, address)


def operator_guard(proxy: Proxy | None, resolve: Callable[[str], list[str]] = system_resolver) -> Guard:
    """For addresses that the operator chose: the model provider, Slack and webhook approvers."""
    return Guard(("*",), resolve=resolve, proxy=proxy and replace(proxy, names=("*",)))


# Never through the proxy: for Stopline's own server.
OPERATOR = operator_guard(None)


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or _kind(host.strip("[]")) == "loopback"


def _listed(entries: Iterable[str], host: str, address: str) -> bool:
    for entry in entries:
        try:
            if _plain(address) in ip_network(entry, strict=False):
                return True
        except ValueError:
            if fnmatchcase(host, entry.lower()):
                return True
    return False


def _plain(text: str) -> IPv4Address | IPv6Address:
    """An IPv6 address that only wraps an IPv4 one is judged as that."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return IPv4Address(int(address) & 0xFFFFFFFF)
        return address.ipv4_mapped or address.sixtofour or address
    return address


@lru_cache(maxsize=4096)
def _kind(text: str) -> str | None:
    """None for anything that is not an IP address."""
    try:
        address = _plain(text)
    except ValueError:
        return None
    if address.is_loopback:
        return "loopback"
    reserved = address.is_multicast or address.is_unspecified or address.is_reserved
    if reserved or address.is_link_local or address in _METADATA:
        return "never"
    return "public" if address.is_global else "private"
