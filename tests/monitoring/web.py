"""A plain HTTP client for servers that a test has started."""

from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener


def get(url, **options):
    """The status and the text of the answer, whatever the status."""
    try:
        response = build_opener(ProxyHandler({})).open(Request(url, **options), timeout=30)
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()
