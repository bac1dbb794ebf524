"""Planning and running a batch, and each raster in it."""
