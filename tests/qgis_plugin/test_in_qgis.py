"""The plugin in a real QGIS: through `qgis_process`, and in a session with a project."""

import json
import os
import shutil
import subprocess
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import IS_WINE, box, read, write_tif, write_vector

import qiemamba

PREFIX = Path(os.environ.get("QIEMAMBA_TEST_QGIS", "/usr"))
# Debian's `qgis_process` is a script around the program.
PROGRAM = shutil.which("qgis_process.bin", path=PREFIX / "bin") or PREFIX / "bin/qgis_process"
HAS_QGIS = os.path.exists(PROGRAM) and not IS_WINE  # Wine sees Linux's QGIS, but cannot run it.
pytestmark = pytest.mark.skipif(
    not HAS_QGIS and "QIEMAMBA_TEST_QGIS" not in os.environ, reason="needs QGIS"
)


class InQgisError(Exception):
    pass


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """That of a QGIS whose user has installed the plugin."""
    home = tmp_path_factory.mktemp("qgis")
    profile = home / ".local/share/QGIS/QGIS3/profiles/default"
    with zipfile.ZipFile(qiemamba.qgis(home / "plugin.zip").path) as plugin:
        plugin.extractall(profile / "python/plugins")
    (profile / "QGIS").mkdir()
    (profile / "QGIS/QGIS3.ini").write_text("[PythonPlugins]\nqiemamba_qgis=true\n")
    own = PREFIX / "share/qgis/python"
    return {
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "PATH": f"{PREFIX}/bin:/usr/bin",
        "OMP_NUM_THREADS": "1",
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_PREFIX_PATH": str(PREFIX),
        "PROJ_DATA": str(PREFIX / "share/proj"),
        "PYTHONPATH": f"{own}:{own}/plugins:{profile}/python/plugins",
    }


@pytest.fixture(scope="module")
def qgis(environment):
    """Runs code in `session.py`, with these paths as variables, and gives its last line's value."""
    line = [PREFIX / "bin/python3", Path(__file__).with_name("session.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, env=environment, text=True, **pipes) as session:

        def ask(code, **paths):
            known = "".join(f"{name} = {str(path)!r}\n" for name, path in paths.items())
            print(json.dumps(known + textwrap.dedent(code)), file=session.stdin, flush=True)
            answer = json.loads(session.stdout.readline())
            if "error" in answer:
                raise InQgisError(answer["error"])
            return answer["value"]

        yield ask


@pytest.fixture(autouse=True)
def empty_project(qgis):
    qgis("project.clear()")


@pytest.fixture
def survey(tmp_path):
    """A GeoPackage of two layers."""
    path = tmp_path / "relevé 1.gpkg"
    write_vector(path, [box(0, 0, 72, 48), box(0, 48, 72, 48)], layer="wards", ward=["W", "E"])
    shapes = [box(row, 4, 5, 5) for row in (0, 10, 20)]
    return write_vector(path, shapes, layer="plots", cover=["Oak", "Pine", "Ash"])


def covers(given):
    (path,) = given
    file, _, layer = path.partition("#")
    return pyogrio.read_dataframe(file, layer=layer or None)["cover"].tolist()


def test_qgis_process_repeats_the_library(world, environment, tmp_path):
    def run(name, **parameters):
        given = [f"--{key}={value}" for key, value in parameters.items()]
        line = [PROGRAM, "run", f"qiemamba:{name}", "--json", *given]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["results"]

    scene, folder = {"HSI": world.hsi, "LIDAR": world.lidar}, tmp_path / "mon modèle"
    config = world.run / "config.toml"
    trained = run("train", **scene, LABELS=world.labels, CONFIG=config, OUT=folder)
    assert trained["REPORT"] == str(folder / "report.html")
    mapped = run("predict", RUN=trained["OUT"], **scene, OUT=tmp_path / "map.tif")
    np.testing.assert_array_equal(read(mapped["OUT"]), world.expected)


def test_each_option_is_a_parameter_and_the_rest_are_advanced(qgis):
    shown = qgis("""
        advanced = QgsProcessingParameterDefinition.Flag.FlagAdvanced
        train = algorithm("train")
        {p.name(): p.type() for p in train.parameterDefinitions() if not p.flags() & advanced}
    """)
    assert list(shown)[:2] == ["HSI", "LIDAR"] and "EPOCHS" not in shown
    kinds = {"LABELS": "source", "LABEL_FIELD": "field", "TARGET": "enum", "LIDAR": "layer"}
    assert shown.items() >= kinds.items()


def test_a_saved_layer_is_given_as_its_own_file(qgis, survey):
    given = qgis(
        """
        plots = add(survey + "|layername=plots")
        ways = plots, plots.id(), plots.source(), QgsProcessingFeatureSourceDefinition(plots.id())
        [values("inspect", LABELS=way)["LABELS"] for way in ways]
        """,
        survey=survey,
    )
    assert given == [[f"{survey}#plots"]] * 4


def test_a_layer_gives_the_features_that_qgis_shows(qgis, survey):
    selected, filtered, edited, temporary = qgis(
        """
        plots = add(survey + "|layername=plots")
        labels = lambda value: values("inspect", LABELS=value)["LABELS"]
        plots.selectByExpression("cover = 'Pine'")
        given = [labels(QgsProcessingFeatureSourceDefinition(plots.id(), True))]
        plots.setSubsetString("cover != 'Pine'")
        given.append(labels(plots.id()))
        plots.setSubsetString("")
        plots.startEditing()
        plots.changeAttributeValue(1, 1, "Elm")
        given.append(labels(plots.id()))
        merged = project.addMapLayer(plots.materialize(QgsFeatureRequest()))
        merged.dataProvider().addFeatures([plots.getFeature(3)])  # its fid is there already
        plots.rollBack()
        [*given, labels(merged.id())]
        """,
        survey=survey,
    )
    assert covers(selected) == ["Pine"] and covers(filtered) == ["Oak", "Ash"]
    assert covers(edited) == ["Elm", "Pine", "Ash"]
    assert covers(temporary) == ["Elm", "Pine", "Ash", "Ash"]


def test_rasters_keep_their_hints_and_the_crs_that_qgis_gave_them(qgis, world, tmp_path):
    given = qgis(
        """
        cube, radar = add(hsi, "cube", "gdal"), add(lidar, "radar", "gdal")
        cube.setCrs(QgsCoordinateReferenceSystem("EPSG:32618"))
        values("inspect", HSI=cube.source(), HSI_TEXT="#bands=1-5", EXTRA=[radar.id()],
               LIDAR=lidar + "#z-unit=ft", LIDAR_MORE=[radar], LABELS_TEXT="plots/*.shp")
        """,
        hsi=world.hsi,
        lidar=world.lidar,
    )
    assert {name: value for name, value in given.items() if value} == {
        "HSI": [f"{world.hsi}#crs=EPSG:32618#bands=1-5"],
        "LIDAR": [f"{world.lidar}#z-unit=ft", str(world.lidar)],
        "EXTRA": [f"radar={world.lidar}"],
        "LABELS": ["plots/*.shp"],
    }


def test_a_point_cloud_layer_is_given_as_its_file(qgis, tmp_path):
    import laspy

    if not qgis('"pdal" in QgsProviderRegistry.instance().providerList()'):
        pytest.skip("this QGIS does not open point clouds")
    cloud = laspy.create(point_format=6)
    cloud.x, cloud.y, cloud.z = np.random.default_rng(0).uniform(0, 20, (3, 100))
    cloud.write(tmp_path / "points.laz")
    code = """
        cloud = project.addMapLayer(QgsPointCloudLayer(path, "cloud", "pdal"))
        values("inspect", LIDAR=cloud.id())["LIDAR"]
    """
    assert qgis(code, path=tmp_path / "points.laz") == [str(tmp_path / "points.laz")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("run('inspect', LABELS=selection)", "No feature of plots is left"),
        ("run('sample', MAP=plots.id(), OUT=survey, OVERWRITE=True)", "holds an input"),
        ("run('label', LABELS=add('Polygon', 'scratch', 'memory'))", "scratch cannot be edited"),
        ("run('label', LABELS_NEW='TEMPORARY_OUTPUT')", "would be lost when QGIS closes"),
        ("run('train', LABELS=plots.id())", "Out is needed"),
        ("run('train', EPOCHS=0)", "Epochs cannot be 0"),
        ("run('train', LABLES=plots.id())", "has no parameter LABLES"),
        ("run('inspect', HSI_TEXT='#scale=2')", "but no layer"),
        ("run('inspect', HSI='missing.tif')", "Exception: missing.tif does not exist"),
    ],
)
def test_bad_input_gets_a_message(qgis, survey, call, message):
    code = f"""
        plots = add(survey + "|layername=plots", "plots")
        selection = QgsProcessingFeatureSourceDefinition(plots.id(), True)
        {call}
    """
    with pytest.raises(InQgisError, match=message):
        qgis(code, survey=survey)


def test_tiles_become_one_styled_layer_and_then_styled_polygons(qgis, world, tmp_path):
    for name, first in {"west": 0, "east": 48}.items():
        with rasterio.open(world.hsi) as whole:
            moved = whole.transform @ whole.transform.translation(first, 0)
        part = world.cube[:, :, first : first + 48]
        write_tif(tmp_path / f"{name}.tif", part, moved, wavelengths=world.wavelengths)
    mapped, steps, percents, polygons = qgis(
        """
        feedback = Feedback()
        mapped = run("predict", feedback, RUN=model, HSI=add(west, "west", "gdal"),
                     HSI_MORE=[east], LIDAR=lidar, OUT=loaded(),
                     SETS=loaded(""))  # as a batch skips an output
        mapped, feedback.steps, feedback.percents, run("finish", MAP=mapped["OUT"], OUT=loaded(out))
        """,
        model=world.run,
        lidar=world.lidar,
        out=tmp_path / "cover.gpkg",
        **{name: tmp_path / f"{name}.tif" for name in ("west", "east")},
    )
    np.testing.assert_array_equal(read(mapped["OUT"]), world.expected)
    assert "Mapping" in steps and max(percents) == 100
    assert mapped["legends"] == {"predict": ["1", "2", "3"]}
    assert polygons["legends"] == {"cover": ["1", "2", "3"]}


def test_a_layer_whose_file_is_replaced_shows_the_new_map(qgis, world, tmp_path):
    old = write_tif(tmp_path / "cover.tif", world.cube[:2])
    code = """
        layer = add(old, "cover", "gdal")
        run("finish", MAP=truth, MIN_AREA=2, OUT=loaded(old), OVERWRITE=True)
        layer.bandCount(), legend(layer)
    """
    truth = write_tif(tmp_path / "map.tif", world.expected)
    assert qgis(code, old=old, truth=truth) == [1, ["1", "2", "3"]]


def test_notes_are_shown_and_the_report_opens(qgis, world, survey, tmp_path):
    results, notes, opened = qgis(
        """
        from qgis.PyQt.QtCore import QObject, QUrl, pyqtSlot
        from qgis.PyQt.QtGui import QDesktopServices

        class Browser(QObject):
            opened = []

            @pyqtSlot(QUrl)
            def open(self, url):
                self.opened.append(url.toLocalFile())

        browser, feedback = Browser(), Feedback()
        QDesktopServices.setUrlHandler("file", browser, "open")
        results = run("evaluate", feedback, MAP=mapped, LABELS_MORE=[truth], OPEN=True,
                      ZONES=add(survey + "|layername=wards"), ZONE_FIELD="ward", JSON=True,
                      REPORT="TEMPORARY_OUTPUT")
        results, feedback.notes, browser.opened
        """,
        truth=world.labels,
        mapped=write_tif(tmp_path / "map.tif", np.ones_like(world.truth)),
        survey=survey,
    )
    share = np.mean(world.truth[world.truth > 0] == 1)
    assert json.loads(results["FINDINGS"])["overall_accuracy"] == pytest.approx(share)
    assert "Took 0 to mean unlabelled." in notes
    assert opened == [results["REPORT"]] and Path(results["REPORT"]).exists()


def test_cancel_leaves_nothing(qgis, world, tmp_path):
    code = """
        feedback = Feedback(cancel_at="Training")
        run("train", feedback, HSI=hsi, LABELS=labels, OUT=out), feedback.isCanceled()
    """
    ending = qgis(code, hsi=world.hsi, labels=world.labels, out=tmp_path / "run")
    assert ending == [{"legends": {}}, True] and not list(tmp_path.iterdir())


def test_label_serves_its_page_and_its_layer_follows_the_file(qgis, world, tmp_path):
    path, browser = tmp_path / "new.gpkg", tmp_path / "browser"
    # Like a real one, it outlives the command and holds its streams. It ends with the session.
    browser.write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/address\nexec tail --pid=$SESSION -f /dev/null\n'
    )
    browser.chmod(0o755)
    status, count = qgis(
        """
        import time, urllib.request

        def wait_for(condition):
            for _ in range(2400):
                application.processEvents()
                if found := condition():
                    return found
                time.sleep(0.05)
            raise TimeoutError

        feedback, context = QgsProcessingFeedback(), new_context()
        given = {"HSI": hsi, "LABELS_NEW": path}
        os.environ.update(BROWSER=browser, SESSION=str(os.getpid()))
        task = QgsProcessingAlgRunnerTask(algorithm("label"), given, context, feedback)
        application.taskManager().addTask(task)
        url = wait_for(lambda: os.path.exists(address) and open(address).read().strip())
        layer = wait_for(lambda: project.mapLayersByName("new"))[0]
        opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        opener.open(url).status, layer.featureCount()
        """,
        hsi=world.hsi,
        path=path,
        browser=browser,
        address=tmp_path / "address",
    )
    assert (status, count) == (200, 0)
    shape = shapely.to_wkb([shapely.MultiPolygon([box(0, 0, 5, 5)])])
    layer = {"crs": pyogrio.read_info(path)["crs"], "geometry_type": "MultiPolygon"}
    pyogrio.raw.write(path, shape, [np.array(["Oak"], object)], ["class"], append=True, **layer)
    assert qgis("""
        count = wait_for(layer.featureCount)
        task.cancel()
        wait_for(lambda: not application.taskManager().countActiveTasks())
        count
    """)
