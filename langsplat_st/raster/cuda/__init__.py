"""The rasterizer on an NVIDIA GPU: compiles and launches the kernels in kernels/cuda/."""
