"""Pooling the teachers, with weights and a balance of classes that suit the scene's labels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from qiemamba.progress import track
from qiemamba.training.distillation.teachers import Known, Teacher, density, forest, kernel, linear

USUAL_WEIGHTS = {forest: 0.42, kernel: 0.32, linear: 0.1, density: 0.16}
LEAST_VOTE = 5e-5  # so that no member has a veto
SOFTENING = 0.8  # or lone pixels are too sure for their neighbours to settle them
WEIGHT_FACTORS = (1 / 3, 1, 3)  # what each weight is tried at
BALANCE_FACTORS = (0.4, 0.6, 0.8)  # of `class_weight_power`
TRIAL_FOLDS = 3
TRIAL_PIXELS = 4000
TRIAL_EFFORT = 0.35
PIXELS_A_PLACE = 20
FEWEST_PLACES = 12
EVIDENCE_A_PLACE = 1.0
PIXELS_AT_ONCE = 8192
ABSENT_HANDICAP = 25  # on the logarithm of a class with no label


class Member(NamedTuple):
    teacher: Teacher
    knows: np.ndarray  # for each class, whether it has a say


@dataclass(frozen=True)
class Pool:
    weights: np.ndarray  # one for each member
    balance: float  # a class's probability is scaled by its count to minus this

    def pooled(self, votes: np.ndarray, knows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Probabilities (pixels, classes), from the members' logarithms of theirs.

        The mean is geometric, so a class must be plausible to all of them.
        """
        return softmax(SOFTENING * self.scores(votes, knows, counts), axis=1)

    def scores(self, votes: np.ndarray, knows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        says = self.weights[:, None] * knows
        says = (says / says.sum(axis=0)).astype("float32")
        handicaps = np.where(counts > 0, self.balance * np.log(counts.clip(1)), ABSENT_HANDICAP)
        return np.einsum("mpc,mc->pc", votes, says) - handicaps.astype("float32")


@dataclass(frozen=True, eq=False)
class Committee:
    members: Sequence[Member]
    pool: Pool
    counts: np.ndarray  # of each class's labelled pixels

    @classmethod
    def fit(
        cls, known: Known, *, earlier: Member | None, power: float, effort: float, seed: int
    ) -> "Committee":
        """`earlier` is a model that is being adapted. At first it weighs as much as all the rest.

        `effort` runs up to 1. With under half of that, the pool is not tried on the labels.
        """
        members = _members(known, earlier, effort, seed)
        pool = usual_pool(len(members), power)
        if effort >= 0.5 and _places(known) >= FEWEST_PLACES:
            tried = known[_evenly(len(known), TRIAL_PIXELS)]
            votes = _held_out_votes(tried, earlier, seed)
            pool = suited_pool(pool.weights, power, votes, _knows(members), tried)
        return cls(members, pool, known.counts)

    def __call__(self, means: np.ndarray) -> np.ndarray:
        shares, knows = [], _knows(self.members)
        for start in track(range(0, len(means), PIXELS_AT_ONCE), "Asking the teachers"):
            votes = votes_of(self.members, means[start : start + PIXELS_AT_ONCE])
            shares.append(self.pool.pooled(votes, knows, self.counts))
        return np.concatenate(shares)


def usual_pool(members: int, power: float) -> Pool:
    weights = np.array([*USUAL_WEIGHTS.values(), 1.0][:members])
    return Pool(weights / weights.sum(), power * float(np.mean(BALANCE_FACTORS)))


def suited_pool(
    usual: np.ndarray, power: float, votes: np.ndarray, knows: np.ndarray, known: Known
) -> Pool:
    """The mean of the pools around the usual one, each weighed by how well it maps `known`.

    Neighbouring pixels are much alike, so evidence grows with the places that are labelled. Where
    those are few or small, all pools weigh about the same, and their mean is the usual one.
    """
    factors = itertools.product(WEIGHT_FACTORS, repeat=len(usual))
    pools = [
        Pool(usual * factor, power * balance)
        for factor, balance in itertools.product(factors, BALANCE_FACTORS)
    ]
    counts = known.counts
    in_average = len(known) / np.count_nonzero(counts) / counts[known.targets]
    worth = (1 + in_average) / 2  # of each pixel, in the mean of OA and AA
    mapped = (pool.scores(votes, knows, counts).argmax(axis=1) for pool in pools)
    scores = np.array([np.mean(worth * (classes == known.targets)) for classes in mapped])
    belief = np.exp(EVIDENCE_A_PLACE * _places(known) * (scores - scores.max()))
    weights = np.exp(np.average(np.log([pool.weights for pool in pools]), axis=0, weights=belief))
    balance = np.average([pool.balance for pool in pools], weights=belief)
    return Pool(weights / weights.sum(), float(balance))


def _places(known: Known) -> float:
    """How many places are labelled. One with few pixels counts in part."""
    sizes = np.unique(known.places, return_counts=True)[1]
    return float(np.minimum(sizes / PIXELS_A_PLACE, 1).sum())


def _members(known: Known, earlier: Member | None, effort: float, seed: int) -> list[Member]:
    learners, everything = track(USUAL_WEIGHTS, "Fitting the teachers"), np.ones(known.classes)
    members = [Member(learn(known, effort, seed), everything) for learn in learners]
    return [*members, earlier] if earlier else members


def _held_out_votes(known: Known, earlier: Member | None, seed: int) -> np.ndarray:
    """Each pixel's votes, from teachers that did not learn from its place."""
    place = np.unique(known.places, return_inverse=True)[1]
    fold = np.random.default_rng(seed).permutation(place.max() + 1)[place] % TRIAL_FOLDS
    parts, order = [], np.argsort(fold, kind="stable")
    for held in np.unique(fold):
        members = _members(known[fold != held], earlier, TRIAL_EFFORT, seed)
        parts.append(votes_of(members, known.means[fold == held]))
    return np.concatenate(parts, axis=1)[:, np.argsort(order)]


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def votes_of(members: Sequence[Member], means: np.ndarray) -> np.ndarray:
    """(members, pixels, classes)."""
    return np.log(np.stack([member.teacher(means) for member in members]) + LEAST_VOTE)


def _knows(members: Sequence[Member]) -> np.ndarray:
    return np.stack([member.knows for member in members])
