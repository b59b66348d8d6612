"""`langsplat-st bench` on the synthetic scene. It needs only torch and numpy.

python -m benchmarks.raster [DEVICE]
"""

import sys

from langsplat_st.bench import sweeps, synthetic, tables
from langsplat_st.support import devices

if __name__ == "__main__":
    device = devices.resolve(sys.argv[1] if len(sys.argv) > 1 else "auto")
    print(tables.markdown(sweeps.run(synthetic.boulders(), synthetic.CAMERA, device, sweeps.BenchSettings())))
