"""How much main memory this process may use."""

import os
import resource
from functools import cache
from pathlib import Path


def memory_limit() -> int:
    """In bytes: the machine's memory, or less if a container or `ulimit` caps it."""
    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([_machine_limit(), *(cap for cap in caps if cap > 0)])


@cache
def _machine_limit() -> int:
    files = map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"))
    caps = [int(text) for file in files if file.is_file() and (text := file.read_text().strip()).isdecimal()]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *caps])
