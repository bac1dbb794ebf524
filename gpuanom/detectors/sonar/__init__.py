"""Mine-like objects in side-scan mosaics and waterfalls."""
