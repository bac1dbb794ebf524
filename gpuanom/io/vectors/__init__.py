"""Points and polygons as GeoJSON and GeoPackage files."""
