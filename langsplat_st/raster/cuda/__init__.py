"""The rasterizer on an NVIDIA GPU: compiles the kernels of kernels/cuda/, and says which run on what."""
