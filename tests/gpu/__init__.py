"""The whole product on a GPU, real or pretended. These tests need none of the CPU's kernels."""
