"""Finishing a class map: a new legend, a minimum mapping unit, and polygons."""
