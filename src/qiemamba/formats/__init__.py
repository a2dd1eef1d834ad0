"""One small reader for each file format, found through the table in `readers`."""
