"""Writing maps safely, with the files beside them that a GIS reads."""
