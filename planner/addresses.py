"""Which addresses a route may have."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

# Clouds hand out credentials at link-local addresses, and at these.
METADATA = {"metadata.google.internal", "fd00:ec2::254", "100.100.100.200"}


def is_link_local(host: str) -> bool:
    host = host.lower().rstrip(".").partition("%")[0]
    # Resolvers also read 2852039166 and 0xa9.0xfe.1.1 as addresses.
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in METADATA
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_link_local or str(address) in METADATA


def base_url(typed: str) -> str:
    """The address in the form that routes keep, or a ValueError that says what is wrong with it."""
    url = typed.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError as fault:
        raise ValueError(f"This is not an address: {fault}.") from None
    if parts.scheme not in ("http", "https") or not host:
        raise ValueError("The address must start with http:// or https:// and name a host.")
    if not (url.isascii() and url.isprintable()) or " " in url or "\\" in url:
        raise ValueError("The address may hold only ASCII letters, digits and URL punctuation.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ValueError("Leave out the user, password and query. Secrets go in the key or in the secret headers.")
    if is_link_local(host):
        raise ValueError("Link-local and cloud metadata addresses are not allowed.")
    return url
