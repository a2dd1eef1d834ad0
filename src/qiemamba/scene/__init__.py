"""From files as delivered to an aligned scene, its labels and their splits."""
