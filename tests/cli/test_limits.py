"""Long or huge work can be stopped, and is refused with a message if it cannot fit."""

import resource
import signal
import subprocess
import sys

import pytest

from tests.raster.scenes import random_case


@pytest.mark.parametrize("backward", [False, True])
def test_a_signal_stops_a_kernel_that_would_run_for_hours(backward):
    case = random_case(count=300, width=4096, height=4096)
    if backward:
        case.opacities.requires_grad_()
        image = case.render(spp=1, seed=0)[0]
        image.grad_fn.sampling = image.grad_fn.sampling._replace(spp=65_536)

    def interrupt(*_):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1)
        with pytest.raises(KeyboardInterrupt):
            image.sum().backward() if backward else case.render(spp=65_536)
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_a_picture_past_the_memory_cap_is_refused(built, tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "langsplat_st", "render", built, "--size", "32768", "-o", tmp_path / "a.png"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**9,) * 2),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and "8.0 GB" in run.stderr and "Traceback" not in run.stderr
