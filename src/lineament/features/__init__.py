"""Frames and descriptors: the kernels that read pixels."""
