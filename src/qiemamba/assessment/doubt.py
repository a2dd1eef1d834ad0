"""How likely each label is to be wrong: the trust score (Jiang et al. 2018), on a model's answers.

A model that is tested on new ground confuses whole classes, so its disagreement alone finds few
mistakes. But it confuses them consistently. A label is therefore doubted where the model's answer
for it is more like its answers for another class's labels than like those for its own.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from qiemamba.balancing import balanced_draw, rank_in_group

EXAMPLES = 200  # of each class, at most, that a label is compared with
NEAREST_SHARE, FEWEST_NEAREST = 0.05, 2  # of those, whose distances are averaged
SAME_ANSWER = 0.05  # is added to each distance, so that the ratio of two tiny ones is near 1
TEMPERATURE = 4  # softens the answers, so that the classes after the first still count
WEIGHT_IF_LEARNED = 0.2  # of a model that learned from a label, against 1 for one that did not
WORTH_CHECKING = 0.52  # over a half, a label is more like another class than like its own
LABELS_AT_ONCE = 10_000


class Doubts(NamedTuple):
    """One entry for each label."""

    doubt: np.ndarray  # from 0 to 1, and over a half where `likely` is not its own class
    likely: np.ndarray  # the position of the class that it is most like

    @classmethod
    def of(
        cls, answers: np.ndarray, learned: np.ndarray, target: np.ndarray, whole: np.ndarray
    ) -> "Doubts":
        """Judge each label, mostly by the models that did not learn from it.

        `answers` are probabilities (models, labels, classes), and `learned` (models, labels) is the
        share of each label that a model learned from. Parts of one `whole` share its number.
        """
        weights, soft = 1 - (1 - WEIGHT_IF_LEARNED) * learned, answers ** (1 / TEMPERATURE)
        soft /= soft.sum(axis=2, keepdims=True)
        each = [_class_distances(own, target, whole) for own in soft]
        distances = np.einsum("ml,mlc->lc", weights / weights.sum(axis=0), each) + SAME_ANSWER
        is_own = target[:, None] == np.arange(answers.shape[2])
        own, other = distances[is_own], np.where(is_own, np.inf, distances).min(axis=1)
        return cls(own / (own + other), distances.argmin(axis=1))


def _class_distances(answers: np.ndarray, target: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Hellinger distances (labels, classes) from each answer to the nearest of each class's.

    The answer that is sure of a class counts as one of its examples, so that none is without any.
    """
    roots, sure = np.sqrt(answers), np.eye(answers.shape[1])
    drawn = balanced_draw(target, seed=0)
    drawn = drawn[rank_in_group(target[drawn]) < EXAMPLES]
    distances = np.empty(answers.shape)
    for position in range(len(sure)):
        members = drawn[target[drawn] == position]
        examples = np.vstack([roots[members], sure[position]])
        wholes = np.append(whole[members], [-1])
        count = min(max(round(NEAREST_SHARE * len(members)), FEWEST_NEAREST), len(examples))
        for start in range(0, len(roots), LABELS_AT_ONCE):
            part = slice(start, start + LABELS_AT_ONCE)
            apart = cdist(roots[part], examples)
            apart[whole[part, None] == wholes] = np.nan  # no label vouches for itself
            distances[part, position] = np.nanmean(np.sort(apart)[:, :count], axis=1)
    return distances
