"""Sampling, rasterising, blending and filling. Only these tell a CPU from a GPU."""
