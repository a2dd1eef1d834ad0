"""How good a map is, as functions of arrays. Classes are positions, counted from 0."""
