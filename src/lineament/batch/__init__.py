"""Landmarking many images: on all cores, or on a cluster."""
