"""Launches every CUDA kernel on a tiny scene, for compute-sanitizer to watch. It needs only torch and numpy."""

import os

from langsplat_st.raster.cuda import trial
from langsplat_st.support import devices

if __name__ == "__main__":
    trial.WIDTH, trial.HEIGHT, trial.COUNT, trial.LONG_LIST = 45, 27, 1500, 3000
    os.environ[devices.TRUST] = "1"
    for check in trial.checks():
        check.run(devices.resolve("cuda"))[0].cpu()
        print(check.name)
