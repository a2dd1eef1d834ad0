"""What `train --from` is worth with three crowns a class, on IDTReeS plots held out whole.

    python benchmarks/adapting.py DATA

The first model knows 8 taxa, from half of the training plots. The new task has every taxon of the
other half, with at most three crowns each. Test crowns of those taxa are scored.
"""

import sys
from pathlib import Path

import numpy as np
from cases import case

import qiemamba
from qiemamba.geo.indexing import indices_by_key

CROWNS_A_CLASS = 3


def few_crowns(labels, seed: int):
    random = np.random.default_rng(seed)
    crowns = (np.unique(labels.feature[members]) for members in indices_by_key(labels.target))
    drawn = np.concatenate([random.permutation(own)[:CROWNS_A_CLASS] for own in crowns])
    return labels[np.isin(labels.feature, drawn)]


def scores(data: Path, fold: int) -> dict[str, list[float]]:
    scene, known = case(data, "idtrees-plots", fold)
    new = case(data, "idtrees-31-taxa", fold)[1]
    few = few_crowns(new.train[new.train.tile % 2 == 1], fold)
    test = new.test[np.isin(new.test.target, few.target)]
    options = {"split": "none", "seed": fold, "min_height": 0}
    first = qiemamba.train(scene, known.train[known.train.tile % 2 == 0], **options)
    models = {
        "The first model, unchanged": first,
        "The few crowns, from scratch": qiemamba.train(scene, few, **options),
        "The few crowns, with `--from`": qiemamba.train(scene, few, start_from=first, **options),
    }
    found = {name: qiemamba.evaluate(model.predict(scene), test) for name, model in models.items()}
    return {name: [m.overall_accuracy, m.average_accuracy] for name, m in found.items()}


if __name__ == "__main__":
    folds = [scores(Path(sys.argv[1]), fold) for fold in range(3)]
    for name in folds[0]:
        values = 100 * np.array([fold[name] for fold in folds]).T
        print(f"| {name} | {' / '.join(f'{v.mean():.1f} ± {v.std(ddof=1):.1f}' for v in values)} |")
