"""Times the rasterizer. Every module except `report` needs only torch, numpy and, on CUDA, gsplat."""
