"""Hides the environment's proxies from code that only talks to this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_proxies() -> Iterator[None]:
    """HTTP clients that are made in the block use no proxy. Those made later, as for downloads, use them again.

    Exempting localhost is not enough: httpx fails as it is set up if any proxy is of a kind that it cannot use.
    """
    before, os.environ["no_proxy"] = os.environ.get("no_proxy"), "*"
    try:
        yield
    finally:
        if before is None:
            del os.environ["no_proxy"]
        else:
            os.environ["no_proxy"] = before
