"""`langsplat-st` with fake models, here and in Ray's workers. The first worker to use one is killed.

It also fails if the cluster listens anywhere but on loopback, or starts the dashboard's process.
"""

import ipaddress
import os
import signal
from pathlib import Path

import psutil

from langsplat_st.cli.main import main
from langsplat_st.support import ray_cluster
from tests import toy

_run = ray_cluster.RayCluster.run


def with_fakes(worker, function, *arguments):
    toy.use_fake_models()
    try:
        Path(os.environ["KILL_MARK"]).touch(exist_ok=False)
    except FileExistsError:
        return function(worker, *arguments)
    os.kill(os.getpid(), signal.SIGKILL)


def run(self, function, jobs, *report):
    yield from _run(self, with_fakes, ((key, (function, *arguments)) for key, arguments in jobs))
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        try:
            assert not any(word.endswith("dashboard.py") for word in process.cmdline())
            for socket in process.net_connections():
                address = ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:"))
                assert address.is_loopback, (process.cmdline(), socket)
        except psutil.NoSuchProcess:
            pass


def never_here(*arguments):
    raise AssertionError("a model ran outside the cluster")


if __name__ == "__main__":
    toy.use_fake_models()
    toy.FakeSegmenter.segment = toy.FakeEmbedder.embed_masks = never_here
    ray_cluster.RayCluster.run = run
    main()
