"""What `info --device` says: the machine, and a new trial of its GPU."""

import platform
from typing import Any

import torch

from langsplat_st.support import devices, gpu_verdicts, hardware
from langsplat_st.support.markdown import markdown_table


def report(name: str) -> dict[str, Any]:
    """A GPU that cannot be used is reported on too. "auto" stands for the first GPU, if there is any."""
    device = devices.parsed(("cuda" if torch.cuda.device_count() else "cpu") if name == "auto" else name)
    machine = hardware.describe(torch.device("cpu"))
    setup = {key: machine[key] for key in ("system", "processor", "cores")}
    setup |= {"python": platform.python_version(), "torch": str(torch.__version__)}
    facts: dict[str, Any] = {"device": str(device), "setup": setup, "problem": None, "checks": []}
    if device.type == "cpu":
        return facts
    if reason := devices.why_it_cannot_start(device.index):
        return facts | {"problem": reason}
    verdict = gpu_verdicts.new_verdict(device.index)
    return facts | verdict | {"setup": setup | verdict["setup"]}


def as_markdown(facts: dict[str, Any]) -> str:
    outcome = f"cannot be used: {facts['problem']}" if facts["problem"] else "can be used"
    lines = [
        f"{facts['device']} {outcome}.",
        "",
        *(f"- {key}: {value}" for key, value in facts["setup"].items()),
    ]
    rows = [
        [
            check["name"],
            "passed" if check["passed"] else "FAILED",
            "not a number" if check["difference"] is None else f"{check['difference']:.1e}",
            f"{check['limit']:.0e}",
            f"{check['gpu_ms']:.1f}",
            f"{check['cpu_ms']:.1f}",
        ]
        for check in facts["checks"]
    ]
    header = ["Check", "Outcome", "Difference from the CPU", "Limit", "GPU, ms", "CPU, ms"]
    return "\n".join([*lines, "", markdown_table(header, rows)] if rows else lines)
