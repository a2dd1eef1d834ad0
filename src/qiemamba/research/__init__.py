"""`compare`, `tune` and `reproduce`, all over one runner."""
