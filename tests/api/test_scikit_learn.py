"""A scikit-learn classifier goes wherever a model's name does; any classifier can be pickled."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import write_tif
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from qiemamba import InputError, Scene, compare, explain, load, train, tune
from qiemamba.models.user_estimator import Unfitted, UserEstimator
from qiemamba.research import runner


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, features, targets):
        self.features_, self.inner_ = features, GaussianNB().fit(features, targets)
        return self

    def predict(self, features):
        return self.inner_.predict(features)


def test_it_reads_each_pixels_true_values_from_every_source(world, tmp_path):
    slope = np.arange(world.truth.size, dtype="float32").reshape(world.truth.shape)
    extra = {"slope": write_tif(tmp_path / "slope.tif", slope)}
    scene, given = Scene.open(f"{world.hsi}#scale=0.5", world.lidar, extra=extra), OnlyPredicts()
    classifier = train(scene, world.labels, model=given, split="none")
    seen = classifier.model.fitted.features_
    stack = np.concatenate([world.cube / 2, [world.heights, slope]])
    np.testing.assert_allclose(seen[np.argsort(seen[:, -1])], stack[:, world.truth > 0].T)
    assert not hasattr(given, "features_")


@pytest.mark.parametrize(
    "model",
    [
        SVC(decision_function_shape="ovo"),
        SGDClassifier(),
        KNeighborsClassifier(2),
        RandomForestClassifier(4),
        OnlyPredicts(),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("learned", [[1, 3], [0, 2, 3], [0, 1, 3, 4], [2]])
def test_a_pixel_gets_what_predict_says_though_classes_are_missing(model, learned):
    random = np.random.default_rng(0)
    features, others = random.normal(0, 1000, (2, 80, 3))
    targets, twice = random.choice(learned, 80), []
    for _ in range(2):
        estimator = UserEstimator(Unfitted.of(model), classes=5)
        estimator.fit(features, targets, np.arange(80), seed=1)
        twice.append(estimator.logits(others))
    expected = np.array(learned)[estimator.fitted.predict(others)]
    np.testing.assert_array_equal(twice[0].argmax(axis=1), expected)
    np.testing.assert_array_equal(*twice)


def test_only_an_unset_random_state_is_seeded():
    pipeline = make_pipeline(PCA(random_state=7), RandomForestClassifier())
    assert [step.random_state for step in Unfitted.of(pipeline).seeded(3)] == [7, 3]
    assert pipeline[-1].random_state is None


def test_it_is_scored_calibrated_and_explained(world):
    classifier = train(world.scene, world.labels, model=make_pipeline(StandardScaler(), SVC()))
    assert classifier.metrics.overall_accuracy > 0.99
    assert classifier.predict(world.scene, confidence=True).read("confidence").mean() > 0.9
    found = explain(classifier, world.scene, world.labels, groups=2)
    gains = {row["name"]: row["overall_accuracy"]["gain"] for row in found.data["sources"]}
    assert gains["lidar"] > 0.1


def test_two_of_one_type_are_compared_and_resumed(world, tmp_path, monkeypatch):
    def study():
        models = [GaussianNB(), GaussianNB(var_smoothing=1e3), make_pipeline(PCA(2), SVC())]
        return compare(world.scene, world.labels, models, out=tmp_path, seeds=1, quick=True)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(runner.Runner, "save", lambda *_: 1 / 0)
        study()
    monkeypatch.setattr(runner, "run_trial", None)
    results = study()
    assert list(results.data) == ["GaussianNB", "GaussianNB-2", "PCA+SVC"]
    assert (
        results.data["GaussianNB"].overall_accuracy > results.data["GaussianNB-2"].overall_accuracy
    )
    assert any("GaussianNB(var_smoothing=1000.0)" in remark for remark in results.remarks)


def test_code_that_can_be_edited_is_never_resumed():
    assert Unfitted.of(SVC()).key == Unfitted.of(SVC()).key != Unfitted.of(SVC(C=2)).key
    assert Unfitted.of(make_pipeline(PCA(), OnlyPredicts())).key is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": LinearRegression()}, "LinearRegression is not a classifier"),
        ({"model": SVC}, r"Give SVC\(\)"),
        ({"model": SVC(class_weight={1: 5})}, "class_weight"),
        ({"model": make_pipeline(PCA(99), SVC())}, "PCA.SVC failed on .* 21 values.*n_components"),
        ({"model": SVC(), "epochs": 3}, "epochs would have no effect"),
        ({"model": RandomForestClassifier(), "out": "run"}, "cannot be saved"),
        ({"model": SVC(), "start_from": "run"}, "fitted afresh"),
    ],
)
def test_what_cannot_work_is_refused(world, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        train(world.scene, world.labels, **options)
    assert not any(tmp_path.iterdir())


def test_tune_says_how_to_vary_one(world):
    with pytest.raises(InputError, match="GridSearchCV"):
        tune(world.scene, world.labels, model=RandomForestClassifier())


def test_classifiers_of_every_kind_map_alike_in_another_process(world, tmp_path):
    class Local(torch.nn.Linear):
        def __init__(self, bands, lidar_bands, classes):
            super().__init__(bands + lidar_bands, classes)

        def forward(self, hsi, lidar):
            return super().forward(torch.cat([hsi, lidar], dim=1).flatten(1))

    halved = make_pipeline(FunctionTransformer(lambda values: values / 2), GaussianNB())
    classifiers = [world.classifier, load(world.run)] + [
        train(world.scene, world.labels, model=model, split="none", max_steps=5)
        for model in ("forest", halved, Local)
    ]
    pickled = pickle.dumps(classifiers)
    for held in (b"qiemamba.labels.pixels", b"qiemamba.scene.view", b"qiemamba.geo.raster"):
        assert held not in pickled
    script = (
        "import pickle, sys, numpy, qiemamba; scene = qiemamba.Scene.open(*sys.argv[2:]);"
        "numpy.save(sys.argv[1], [c.predict(scene).read() for c in pickle.load(sys.stdin.buffer)])"
    )
    line = [sys.executable, "-c", script, tmp_path / "maps.npy", world.hsi, world.lidar]
    subprocess.run(line, input=pickled, check=True)
    for classifier, mapped in zip(classifiers, np.load(tmp_path / "maps.npy"), strict=True):
        np.testing.assert_array_equal(mapped, classifier.predict(world.scene).read())
        twin = copy.deepcopy(classifier)
        assert (twin.report(), twin.metrics) == (classifier.report(), classifier.metrics)


def test_a_classifier_is_pickled_though_its_scene_is_gone(world, tmp_path):
    hsi = write_tif(tmp_path / "hsi.tif", world.cube)
    classifier = train(Scene.open(hsi), world.labels, model=GaussianNB(), split="none")
    hsi.unlink()
    assert pickle.loads(pickle.dumps(classifier)).key == classifier.key
