"""Area and accuracy from a probability sample (Olofsson et al. 2014)."""

import numpy as np

Z = 1.96


def olofsson(counts: np.ndarray, mapped: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Estimates, each with the half-width of its 95% interval. NaN where undefined.

    `counts[i, j]` is the sample of map class i with reference class j, and `mapped` is each map
    class's area. The sample is simple random or stratified by map class.
    """
    weights, sampled = (mapped / mapped.sum())[:, None], counts.sum(axis=1, keepdims=True)
    within = counts / sampled.clip(1)
    shares = weights * within
    variances = weights**2 * within * (1 - within) / (sampled - 1).clip(1)
    area, own = shares.sum(axis=0), variances.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        producers = shares.diagonal() / area
        others = variances.sum(axis=0) - own
        estimates = {
            "area": (mapped.sum() * area, mapped.sum() ** 2 * variances.sum(axis=0)),
            "overall_accuracy": (shares.trace(), own.sum()),
            "users_accuracy": (shares.diagonal() / weights[:, 0], own / weights[:, 0] ** 2),
            "producers_accuracy": (
                producers,
                ((1 - producers) ** 2 * own + producers**2 * others) / area**2,
            ),
        }
    return {key: (value, Z * np.sqrt(variance)) for key, (value, variance) in estimates.items()}
