"""Active learning: choosing the pixels that are most worth labelling next."""
