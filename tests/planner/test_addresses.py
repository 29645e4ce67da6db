import socket

import pytest

from planner.addresses import base_url
from runs.engines.http import open_socket

LINK_LOCAL = [
    "169.254.169.254",
    "2852039166",
    "0xa9.0xfe.1.1",
    "[fe80::1]",
    "[::ffff:169.254.0.1]",
    "metadata.google.internal.",
]


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:8000/v1", "https://api.z.ai/api/paas/v4", "http://10.0.0.5/v1", "http://vllm_1/v1"]
)
def test_private_and_public_addresses_are_allowed(url):
    assert base_url(f" {url}/chat/completions/ ") == url


@pytest.mark.parametrize(
    "url",
    [
        *(f"http://{host}/v1" for host in LINK_LOCAL),
        "ftp://a/v1",
        "a:80/v1",
        "http://u:p@a/v1",
        "http://a/v1?key=x",
        "http://a:x/",
    ],
)
def test_other_addresses_are_refused(url):
    with pytest.raises(ValueError, match=r"\."):
        base_url(url)


def test_no_socket_is_made_for_a_name_that_resolves_to_a_link_local_address():
    with pytest.raises(OSError, match="link-local"):
        open_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", ("169.254.1.1", 80)))
