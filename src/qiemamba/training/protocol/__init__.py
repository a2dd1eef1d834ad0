"""The evaluation protocol: which labels are held out, and how they are scored."""
