"""Finding faces, their pose and a start shape."""
