"""Crops hold the labels' own ground, whether they are kept or read again."""

import numpy as np
import pytest
import torch

from qiemamba.labels.reading import read_labels
from qiemamba.models.parts.means import labelled_means, window_means
from qiemamba.training.fitting import cropping
from qiemamba.training.fitting.cropping import Cropping
from qiemamba.training.fitting.crops import Crops


@pytest.mark.parametrize("side", [1, 20])
@pytest.mark.parametrize("held", [True, False])
def test_means_are_those_of_the_labels_in_their_order(world, monkeypatch, side, held):
    monkeypatch.setattr(cropping, "MOST_BYTES_IDLE", 2**30 * held)
    view, preparation = world.scene.view, world.classifier.preparation
    labels = read_labels(world.labels, view.tiles).evenly(200)
    crops, in_order = Cropping(view, labels, side, 7).streamed(preparation)
    assert isinstance(crops, Crops) == held and len(in_order) == len(labels)

    block = view.read(0, view.tiles[0].grid.window, 7)
    images = [torch.tensor(values)[None].float() for values in block.sources.values()]
    whole = preparation(images, list(view.scales.values()))
    chosen = np.arange(0, len(labels), 3)
    expected = window_means(whole)[0, in_order.row[chosen], in_order.col[chosen]]
    torch.testing.assert_close(
        labelled_means(crops.in_batches(), chosen), expected, atol=1e-3, rtol=1e-3
    )
    targets = [targets[targets >= 0] for _, targets in crops.in_batches()]
    np.testing.assert_array_equal(torch.cat(targets), in_order.target)
