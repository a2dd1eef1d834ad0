"""The yardstick's models.

Pixel peers read a pixel's own bands, as users' tools do. Window peers read `qie`'s channels and
window means, and get its label propagation.
"""

import warnings
from functools import lru_cache

import numpy as np
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qiemamba import Settings
from qiemamba.models.baselines.forest import Forest
from qiemamba.models.baselines.svm import Svm
from qiemamba.models.catalogue import MODELS
from qiemamba.models.channels import PREPARATION
from qiemamba.models.declaration import Declaration, Shape
from qiemamba.models.estimator import Estimator, tuned
from qiemamba.models.user_estimator import UserEstimator
from qiemamba.models.windows import MEAN_REACH
from qiemamba.training.distillation.label_propagation import propagated
from qiemamba.training.distillation.pixel_sample import WINDOWS_APART, PixelSample, positions_in
from qiemamba.training.distillation.surroundings import trust_in_surroundings
from qiemamba.training.distillation.teachers import TrainingSet
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.study import Study

warnings.filterwarnings("ignore", "Only one sample available")  # of a rare class, in a tuning fold


class Linear(Estimator):
    most_pixels = 100_000

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.log(self.fitted.predict_proba(features) + 1e-9)


class Lda(Linear):
    def learn(self, features, targets, crops, seed):
        estimator = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1)
        return tuned(estimator, {"shrinkage": [0.01, 0.1, 0.4]}, features, targets, crops)


class Logistic(Linear):
    def learn(self, features, targets, crops, seed):
        estimator = make_pipeline(
            StandardScaler(), LogisticRegression(C=0.1, tol=1e-3, max_iter=500)
        )
        grid = {"logisticregression__C": [0.01, 0.1, 1]}
        return tuned(estimator, grid, features, targets, crops)


class OnePixel(Estimator):
    """Reads a pixel's own bands, each scaled to its range."""

    radius = 0
    features = staticmethod(UserEstimator.features)


class PixelForest(OnePixel, Forest):
    def learn(self, features, targets, crops, seed):
        return RandomForestClassifier(100, random_state=seed).fit(features, targets)


class PixelSvm(OnePixel, Svm):
    pass


class PixelLda(OnePixel, Lda):
    pass


PIXEL_PEERS = {"pixel forest": PixelForest, "pixel svm": PixelSvm, "pixel lda": PixelLda}
WINDOW_PEERS = ("forest", "svm", "logistic", "lda")
DECLARED = {
    "qie": MODELS["qie"],
    "forest": MODELS["forest"],
    "svm": MODELS["svm"],
    "logistic": Declaration("logistic", "", lambda shape, _: Logistic(shape.classes), PREPARATION),
    "lda": Declaration("lda", "", lambda shape, _: Lda(shape.classes), PREPARATION),
} | {
    name: Declaration(name, "", lambda shape, _, peer=peer: peer(shape.classes))
    for name, peer in PIXEL_PEERS.items()
}


def fitter(study: Study, model: str, seed: int, window: int | None = None) -> Fitter:
    settings = Settings.of(seed=seed, window=window)
    return Fitter(view=study.view, sensor=study.sensor, settings=settings, declared=DECLARED[model])


def _parted(ground: PixelSample, study: Study) -> PixelSample:
    """Without a ring around unseen test ground, so that no model's labels spread into it."""
    apart = ground.distance_to_unseen(study.test, study.labels)
    kept = (apart <= MEAN_REACH) | (apart > WINDOWS_APART)
    kept[positions_in(ground.pixels, study.test)] = True
    return ground[kept]


class WholeScene:
    """A fold's every pixel, prepared as `qie` prepares it. `unseen` parts off the test ground."""

    def __init__(self, study: Study, unseen: bool) -> None:
        preparation = fitter(study, "lda", 0).fit(study.labels).classifier.preparation
        ground = PixelSample.read(study.view, preparation, study.labels, study.view.pixels)
        self.ground = _parted(ground, study) if unseen else ground
        self.labelled = positions_in(self.ground.pixels, study.labels)
        self.tested = positions_in(self.ground.pixels, study.test)
        self.labels = labels = study.labels
        known = TrainingSet(self.ground.means[self.labelled], labels.target, len(labels.classes))
        self.trust = trust_in_surroundings(known, self.ground, study.view.has_imagery)

    def probabilities(self, peer: str, seed: int) -> np.ndarray:
        """(pixels, classes). The peer is tuned on squares of 16 pixels."""
        estimator = DECLARED[peer].build(self.shape, Settings())
        features = self.ground.means.reshape(len(self.ground.means), -1)
        estimator.fit(features[self.labelled], self.labels.target, self.labels.squares(16), seed)
        return softmax(estimator.scores(features), axis=1).astype("float32")

    @property
    def shape(self) -> Shape:
        return Shape((), len(self.labels.classes))

    def smoothed(self, probabilities: np.ndarray) -> np.ndarray:
        return propagated(probabilities, self.ground, self.trust)


whole_scene = lru_cache(1)(WholeScene)
