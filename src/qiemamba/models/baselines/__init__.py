"""The models to compare with. The networks are rebuilt from their published descriptions."""
