"""Spreads independent jobs over the GPUs or the cores of a Ray cluster."""

import logging
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from itertools import islice
from typing import Any, TypeVar
from unittest.mock import patch

import torch

from langsplat_st import devices
from langsplat_st.errors import LangSplatError, SetupError

Key = TypeVar("Key")
Result = TypeVar("Result")

LOCAL = "local"
_RETRIES = 3  # of a job whose worker dies
_MOST_CORES = 4  # for one job; the models gain little from more


class Cluster:
    """A job has one GPU, or a few cores. It gets its inputs by value, so the machines need share no disk."""

    def __init__(self, ray: Any, gpus: bool) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        on_gpu = [node for node in nodes if gpus and node.get("GPU")]
        if not nodes:
            raise SetupError("The Ray cluster has no node with a CPU to work on.")
        cores = min(
            int(node["CPU"] // node["GPU"]) if on_gpu else int(node["CPU"] // 2) for node in on_gpu or nodes
        )
        self._ray, self._cores, self._gpus = ray, max(1, min(_MOST_CORES, cores)), int(bool(on_gpu))
        self._slots = int(
            sum(node["GPU"] for node in on_gpu) or sum(node["CPU"] // self._cores for node in nodes)
        )

    def run(
        self, function: Callable[..., Result], jobs: Iterable[tuple[Key, tuple]]
    ) -> Iterator[tuple[Key, Result]]:
        """Calls function(device, *arguments) for each (key, arguments), and gives the results as they finish."""
        # With max_calls=0 a worker, and the models that it has loaded, lasts from job to job.
        task = self._ray.remote(num_cpus=self._cores, num_gpus=self._gpus, max_retries=_RETRIES, max_calls=0)(
            _job
        )
        waiting = iter(jobs)
        running: dict[Any, Key] = {}
        while True:
            for key, arguments in islice(waiting, 2 * self._slots - len(running)):
                running[task.remote(function, self._cores, self._gpus, arguments)] = key
            if not running:
                return
            (finished,), _ = self._ray.wait(list(running))
            try:
                result = self._ray.get(finished)
            except self._ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, LangSplatError):
                    raise error.cause from None
                raise
            except self._ray.exceptions.RayError as error:
                raise SetupError(
                    f"A Ray job was lost {1 + _RETRIES} times: {str(error).splitlines()[0]}"
                ) from error
            yield running.pop(finished), result


def _job(function: Callable[..., Result], cores: int, gpus: int, arguments: tuple) -> Result:
    torch.set_num_threads(cores)
    return function(devices.resolve("auto" if gpus else "cpu"), *arguments)


@contextmanager
def connected(address: str | None, device: str) -> Iterator[Cluster | None]:
    """The cluster at an address, or a private one for LOCAL, or none for None. The device "cpu" spares its GPUs."""
    if address is None:
        yield None
        return
    private = {
        # Whoever can reach a cluster can run code on it, so ours listens on loopback and wants a token.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    # Ray reports a lost worker on standard output, which is for results.
    with patch.dict(os.environ, private if address == LOCAL else {}), redirect_stdout(sys.stderr):
        try:
            import ray
        except ImportError as error:
            raise SetupError("--ray needs Ray: pip install 'langsplat-st[ray]'") from error
        try:
            # The dashboard's process starts even when it is switched off, and then asks the cloud providers'
            # metadata addresses where it is. There is no option for that, and nothing here needs the process.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise SetupError(
                f"--ray {address}: no cluster can be joined there ({str(error).splitlines()[0]})."
            ) from error
        try:
            yield Cluster(ray, gpus=device.lower() != "cpu")
        finally:
            ray.shutdown()
