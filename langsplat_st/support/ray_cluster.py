"""Spreads independent jobs over the GPUs or the cores of a Ray cluster."""

import logging
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch

from langsplat_st.support import devices
from langsplat_st.support.errors import LangSplatError, SetupError
from langsplat_st.support.jobs import JobRunner, Key, Result, SerialRunner, Worker, ignore

LOCAL = "local"
_RETRIES = 3  # how often a job is retried after its worker dies
_MOST_CORES = 4  # per job; the models gain little from more cores


class RayCluster:
    """A `JobRunner` that gives each job one GPU or a few cores. Inputs are sent by value, so no disk is shared."""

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
        self,
        function: Callable[..., Result],
        jobs: Iterable[tuple[Key, tuple]],
        report: Callable[[Key, float], None] = ignore,
    ) -> Iterator[tuple[Key, Result]]:
        # max_calls=0 keeps a worker process alive between jobs, so its models stay loaded.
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
    return function(_worker(bool(gpus)), *arguments)


@cache
def _worker(has_gpu: bool) -> Worker:
    """Returns the Worker of this Ray process, which is created on first use."""
    return Worker(devices.resolve("auto" if has_gpu else "cpu"))


@contextmanager
def job_runner(address: str | None, device: torch.device, cluster_gpus: bool) -> Iterator[JobRunner]:
    """Yields a runner for the Ray cluster at `address`.

    For LOCAL, a private cluster is started on this machine. For None, jobs run serially in this process on `device`.
    """
    if address is None:
        yield SerialRunner(device)
        return
    private = {
        # Anyone who can reach a cluster can run code on it, so ours listens on loopback and requires a token.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    # Ray reports lost workers on standard output, which is reserved for results.
    with patch.dict(os.environ, private if address == LOCAL else {}), redirect_stdout(sys.stderr):
        try:
            import ray
        except ImportError as error:
            raise SetupError("`ray` needs the Ray package: pip install 'langsplat-st[ray]'") from error
        try:
            # Ray starts its dashboard process even when the dashboard is disabled, and that process queries cloud
            # providers' metadata addresses. No option prevents this and nothing here needs the process, so it is
            # patched out.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise SetupError(
                f"No Ray cluster can be joined at {address} ({str(error).splitlines()[0]})."
            ) from error
        try:
            yield RayCluster(ray, cluster_gpus)
        finally:
            ray.shutdown()
