"""The trained object: it predicts, saves, exports and shows its scores."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qiemamba import models
from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.regression import FEWEST_FOR_INTERVAL
from qiemamba.call import one_call
from qiemamba.classifier import contents, file
from qiemamba.classifier.predictor import Predictor, unlike_share
from qiemamba.classifier.run_folder import (
    CONFIG_FILE,
    DOUBTFUL_FILE,
    METRICS_FILE,
    MODEL_FILE,
    REPORT_FILE,
    claim_run,
    model_file,
)
from qiemamba.classifier.trained import Trained
from qiemamba.errors import Cancelled, InputError, OutputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.source import AreaInput, FrameInput, open_input
from qiemamba.geo.layer import Layer
from qiemamba.guard import claim, finished, protect, write_text
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.engine import Job
from qiemamba.mapping.maps import Map
from qiemamba.mapping.predict import HEIGHTS, predict
from qiemamba.mapping.products import CALIBRATED
from qiemamba.mapping.provenance import input_tags, model_tags
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.rules.result import Result, Table
from qiemamba.scene.matching import Matched, matched, matched_as, with_gains
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.view import View
from qiemamba.settings import MinHeight, Shift, metres

if TYPE_CHECKING:
    from qiemamba.classifier.doubtful import DoubtfulLabels
    from qiemamba.models.declaration import Declaration
    from qiemamba.models.user import Factory

MOST_UNLIKE = 0.5  # the share of a scene that may be unlike the training ground, without a remark
UNRELIABLE = (
    "This map is unreliable, because most of the scene is unlike the ground that the model learned "
    "from."
)
ADAPT = "Label some of it (`qiemamba suggest` says where), then use `qiemamba train --from`."
LEARN_AFRESH = "Train again, with spectra or measurements of this ground."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Trained, Result):
    """A trained model, from `train` or `load`. It has `classes`, `settings` and `metrics`.

    It maps classes, fractions or a number, as `settings.target` says. As a `Result`, it gives its
    metrics. It can be pickled.

    >>> classifier.data["overall_accuracy"] == classifier.metrics.overall_accuracy
    True
    """

    @property
    def own_network(self) -> "Factory | None":
        """What builds its network, if that is a user's."""
        model = self.model
        return model.factory if isinstance(model, models.user_network.UserNetwork) else None

    @property
    def declared(self) -> "Declaration":
        if isinstance(self.model, models.user_estimator.UserEstimator):
            return models.catalogue.declaration_for(self.settings.model, self.model.unfitted)
        return models.catalogue.declaration_for(self.settings.model, self.own_network)

    @property
    def doubtful(self) -> "DoubtfulLabels | None":
        """The run's labels, the likeliest to be wrong first. None without a scored run.

        >>> "doubt" in classifier.doubtful.to_geopandas()
        True
        """
        return self.list_doubtful() if self.list_doubtful else None

    def job(
        self,
        scene: SceneInput,
        *,
        products: tuple[str, ...] = (),
        mask: AreaInput | None = None,
        offset: Shift = "auto",
        match: AnyPath | Map = "auto",
        min_height: MinHeight = "auto",
        device: str = "auto",
    ) -> Job:
        """What the tile engine needs to map a scene with this classifier."""
        protect(self._files)
        self._refuse_products_of_others(products)
        uncalibrated = set() if self.calibration else CALIBRATED.intersection(products)
        if uncalibrated and "library" in self.metrics:
            raise InputError(
                f"This model cannot give {' or '.join(sorted(uncalibrated))}, because a spectral "
                "library has no ground to calibrate on. Add labels with `qiemamba train --from`."
            )
        if uncalibrated:
            raise InputError(
                f"This model cannot give {' or '.join(sorted(uncalibrated))}, because its training "
                "held out too little in spatial blocks to calibrate on. Train with the default "
                "split, and label two classes or more in several places each, far apart."
            )
        height = self.sensor.min_height(metres(min_height, self.min_height))
        view = aligned(self.sensor.conform(Scene.of(scene)), offset, self.offset)
        view, tags = self._matched(view, match)
        job = Job(
            Predictor(self, device), view, products=products, min_height=height, tile_tags=tags
        )
        if mask is None:
            return job
        from qiemamba.scene.mask import Mask

        return replace(job, mask=Mask(mask, view.tiles))

    def _refuse_products_of_others(self, products: tuple[str, ...]) -> None:
        """Stop at layers that belong to another target, and at an interval that was not fitted."""
        idle = [name for name in products if name not in self.target.products]
        refuse_unused([f"--{name}" for name in idle], f"this model maps {self.target.noun}")
        if "interval" in products and not self.interval:
            raise InputError(
                "This model cannot give an interval, because its training held out too little in "
                f"spatial blocks to calibrate on. Train with the default split, on "
                f"{FEWEST_FOR_INTERVAL} plots or more, far apart."
            )

    def _matched(self, view: View, match: AnyPath | Map) -> Matched:
        """The view with the gains that `match` asks for, and the tags that record them."""
        if match == "auto":
            return matched(view, self.reference)
        if match == "none":
            return with_gains(view, self.reference, {})
        if isinstance(match, Map):
            protect(Layer(match.rasters["map"]).files)
            return matched_as(view, self.reference, match.rasters["map"])
        with open_input(match, "a map to match") as source:
            earlier = open_rasters(source, Expected("map"))
        return matched_as(view, self.reference, earlier)

    @one_call()
    def predict(
        self,
        scene: SceneInput,
        out: AnyPath | None = None,
        *,
        mask: AreaInput | None = None,
        offset: Shift = "auto",
        match: AnyPath | Map = "auto",
        min_height: MinHeight = "auto",
        confidence: AnyPath | bool = False,
        sets: AnyPath | bool = False,
        probabilities: AnyPath | bool = False,
        applicability: AnyPath | bool = False,
        interval: AnyPath | bool = False,
        polygons: FrameInput | None = None,
        polygons_out: AnyPath | None = None,
        heights_out: AnyPath | None = None,
        overwrite: bool = False,
        tile_size: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        device: str = "auto",
    ) -> Map:
        """Map a scene. The same call resumes after an interruption.

        Parameters
        ----------
        out
            A GeoTIFF or, for several cubes, a folder. Without it the map stays in memory.
        confidence, probabilities, sets, applicability
            Further layers: the mapped class's probability, every class's, 90% prediction sets, and
            where the ground is unlike that learned from. Each goes to the path that is given for
            it, or stays in memory if it is True.
        interval
            For a number, likewise: the low and the high end of a 90% interval.
        polygons, polygons_out
            Crowns or parcels to give a class, and the GeoPackage to write them to.
        heights_out
            Also write the height above ground to this GeoTIFF or folder.
        tile_size
            The side of each piece of work, in pixels. It cannot change the map.
        scene, mask, offset, match, min_height, overwrite, workers, scheduler, device
            See `help(qiemamba)`. The minimum height is the run's by default.

        Returns
        -------
        Map
            Of classes, of each class's fraction, or of the number: whichever the model learned.

        Examples
        --------
        >>> classifier.predict(scene, "tall.tif", min_height=2).gap_pixels > 0
        True
        """
        cluster = Cluster(workers, scheduler)
        if not self.sensor.has_heights:
            refuse_unused(options_given(heights_out=heights_out), "this model reads no heights")
        if not self.applicability:
            given = options_given(applicability=applicability)
            refuse_unused(given, "this model keeps no record of its training pixels")

        if self.amounts and (polygons is not None or polygons_out):
            raise InputError(
                f"--polygons gives each polygon a class, and this model maps {self.target.noun}. "
                "For each polygon's mean, map without it, and use `qiemamba evaluate --zones`."
            )
        layers = {
            "confidence": confidence,
            "sets": sets,
            "probabilities": probabilities,
            "applicability": applicability,
            "interval": interval,
        }
        products = tuple(name for name, wanted in layers.items() if wanted)
        job = self.job(
            scene,
            products=products,
            mask=mask,
            offset=offset,
            match=match,
            min_height=min_height,
            device=device,
        )
        made_by = model_tags(self.settings.model, self.key, self.metrics)
        job = job.tagged([made_by | inputs for inputs in input_tags(job.scene)])

        files = _paths_among({"map": out, **layers, HEIGHTS: heights_out})
        mapping = partial(predict, overwrite=overwrite, tile_size=tile_size, cluster=cluster)
        if polygons is None and polygons_out is None:
            mapped = mapping(job, files)
        else:
            from qiemamba.mapping.polygons import Parcels  # slow to import

            parcels = Parcels(polygons, polygons_out, job.scene.tiles)
            mapped = parcels.label(mapping, job, files, bool(self.calibration), overwrite)

        unlike = unlike_share(job)
        return replace(mapped, unlike_share=unlike, remarks=self._remarks(unlike, products))

    def _remarks(self, unlike: float | None, products: tuple[str, ...]) -> tuple[str, ...]:
        remarks = []
        if unlike and unlike > MOST_UNLIKE:
            remarks.append(f"{UNRELIABLE} {LEARN_AFRESH if self.amounts else ADAPT}")
        if "interval" in products:
            pixels = round(self.metrics["learned_from"]["pixels_each"])
            if pixels > 1:
                remarks.append(f"The interval is for the mean of a plot of about {pixels} pixels.")
        return tuple(remarks)

    def save(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write a run's folder, or only the model if `path` ends in .safetensors, and return it.

        Only `overwrite` replaces an earlier run.

        >>> classifier.save("model.safetensors").name
        'model.safetensors'
        """
        path = Path(path)
        written = {model_file(path): file.encode(contents.of(self))}
        if path != model_file(path):
            written[path / CONFIG_FILE] = self.settings.toml().encode()
            written[path / METRICS_FILE] = json.dumps(self.metrics, indent=1).encode()
        with claim_run(path, overwrite=overwrite):
            with ExitStack() as stack:  # all are written before any is named, and the model last
                for target, content in written.items():
                    stack.enter_context(finished(target)).write_bytes(content)
            if path != model_file(path):
                self._save_descriptions(path)
        return path

    def _save_descriptions(self, run: Path) -> None:
        doubtful = self.doubtful
        for name in (DOUBTFUL_FILE, REPORT_FILE):  # they would describe the model that was replaced
            (run / name).unlink(missing_ok=True)
        if doubtful:
            doubtful.write(run / DOUBTFUL_FILE)
        self._save_report(run / REPORT_FILE)

    def _save_report(self, path: Path) -> None:
        if self.report is None:
            return
        try:
            write_text(path, self.report())
        except Cancelled:
            raise
        except Exception as error:
            raise OutputError(
                f"The model is safe in {path.parent}, but its report could not be made: {error}"
            ) from error

    @one_call()
    def export(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write an ONNX file with the preprocessing inside, and return its `path`.

        It needs the extra `onnx`. Only `overwrite` replaces a file.

        >>> classifier.export("model.onnx").name
        'model.onnx'
        """
        from qiemamba.classifier.export import export_onnx

        protect(self._files)
        with claim([Path(path)], overwrite):
            export_onnx(self, Path(path))
        return Path(path)

    @property
    def _files(self) -> list[Path]:
        return [self.path] if self.path else []

    def summary(self) -> str:
        described = f"The model is {self.settings.model}, with {self.target.contents}."
        return f"{described}\n{self.metrics.summary()}"

    def tables(self) -> list[Table]:
        return self.metrics.tables()

    def _data(self) -> Metrics | AmountScores:
        return self.metrics


def load(path: AnyPath, network: "str | Factory | None" = None) -> Classifier:
    """Return the `Classifier` of a run's folder or a model file, at `path`.

    The weights of your own network need that `network`: its class, or "FILE.py:Class".

    >>> qiemamba.load(classifier.save("model.safetensors")).classes == classifier.classes
    True
    """
    path = Path(path)
    source = path / MODEL_FILE if path.is_dir() else path
    fields = contents.fields_of(file.read(source), source, network)
    page = path / REPORT_FILE
    if page.is_file():
        fields["report"] = partial(str, page.read_text("utf-8", errors="replace"))
    return Classifier(**fields, list_doubtful=partial(_doubtful_in, path), path=source)


def _doubtful_in(run: Path) -> "DoubtfulLabels | None":
    from qiemamba.classifier.doubtful import DoubtfulLabels  # slow to import

    return DoubtfulLabels.of_run(run)


def loaded(run: AnyPath | Classifier, network: "str | Factory | None" = None) -> Classifier:
    """Load `run`, unless it is a `Classifier` already. Its file is protected from this call."""
    if not isinstance(run, Classifier):
        run = load(run, network)
    elif network and models.user.resolve(network) != run.own_network:
        raise InputError("A classifier that is open has its network. Do not give another.")
    protect(run._files)
    if run.amounts:
        raise InputError(
            f"This run maps {run.target.noun}. `explain`, `trees` and --from work with the class "
            "of each pixel, so they need a run that was trained without --target. To bring a run "
            "of amounts to new ground, train afresh with that ground's labels."
        )
    return run


def _paths_among(layers: Mapping[str, AnyPath | bool | None]) -> dict[str, str]:
    return {name: os.fspath(to) for name, to in layers.items() if to and not isinstance(to, bool)}
