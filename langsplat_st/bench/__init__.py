"""Times the rasterizer. All but `report` need only torch and numpy, and gsplat on CUDA."""
