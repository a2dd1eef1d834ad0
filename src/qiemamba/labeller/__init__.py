"""The page to label in: its file, its pictures, its draft map and its server."""
