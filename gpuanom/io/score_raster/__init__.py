"""``score.tif``: its layout, its writer and its reader."""
