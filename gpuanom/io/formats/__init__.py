"""Readers for the formats that GDAL reads slowly, wrongly or not at all."""
