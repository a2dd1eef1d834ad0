"""The benchmark scenes by name, from a folder in any of the layouts in common use."""

import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qiemamba.cache import cache_folder
from qiemamba.errors import InputError, reading
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import Source
from qiemamba.guard import finished
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.progress import note
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.scene import Scene

CONTEST = "2013_IEEE_GRSS_DF_Contest_"
MUUFL = "muufl_gulfport_campus_1_hsi_220_label.mat"
TRENTO = "b4afc449ce5d6936ddc04fe267d86f9f35536afd"
USUAL_NAMES = {  # a role's files under the names that most papers use
    "hsi": ("HSI.mat",),
    "lidar": ("LiDAR.mat", "DSM.mat"),
    "all": ("gt.mat",),
    "train": ("TRLabel.mat", "TR.mat"),
    "test": ("TSLabel.mat", "TE.mat"),
}


@dataclass(frozen=True)
class Dataset:
    shape: tuple[int, int]  # rows and columns
    legend: dict[str, str]  # colours by name, in code order from 1
    files: dict[str, tuple[str, ...]]  # for each role, names to try first
    source: str  # where to get it, and whom to credit
    url: str | None = None
    sha256: str | None = None

    def names_for(self, role: str) -> tuple[str, ...]:
        return *self.files.get(role, ()), *USUAL_NAMES[role]


DATASETS = {
    "houston2013": Dataset(
        (349, 1905),
        {
            "Healthy grass": "#00cd00", "Stressed grass": "#7fff00", "Synthetic grass": "#2e8b57",
            "Trees": "#006400", "Soil": "#a0522d", "Water": "#00bfff", "Residential": "#f5deb3",
            "Commercial": "#d8bfd8", "Road": "#ff0000", "Highway": "#8b0000", "Railway": "#333333",
            "Parking lot 1": "#ffff00", "Parking lot 2": "#ee9a00", "Tennis court": "#551a8b",
            "Running track": "#ff7f50",
        },
        {
            "hsi": (f"{CONTEST}CASI.tif",), "lidar": (f"{CONTEST}LiDAR.tif",),
            "train": (f"{CONTEST}Samples_TR.txt",),
            "test": (f"{CONTEST}Samples_VA.txt", f"{CONTEST}Samples_VA.zip"),
        },
        "Request it from the University of Houston: https://machinelearning.ee.uh.edu/?page_id=459",
    ),
    "muufl": Dataset(
        (325, 220),
        {
            "Trees": "#006400", "Mostly grass": "#7fdd40", "Mixed ground surface": "#b8b86a",
            "Dirt and sand": "#deb887", "Road": "#777777", "Water": "#1e90ff",
            "Building shadow": "#301860", "Buildings": "#cc3311", "Sidewalk": "#f4c2d7",
            "Yellow curb": "#ffee00", "Cloth panels": "#ff00ff",
        },
        {
            "hsi": (f"{MUUFL}#hsi.Data", "muufl_hsi.mat", "muufl.mat#hsi"),
            "lidar": (f"{MUUFL}#hsi.Lidar.0.z", "muufl_lidar.mat", "muufl.mat#lidar_1"),
            "all": (f"{MUUFL}#hsi.sceneLabels.labels", "muufl_gt.mat", "muufl.mat#gt"),
        },
        "Cite Gader et al. (University of Florida, REP-2013-570) and Du and Zare "
        "(report 20170417).",
        "https://github.com/GatorSense/MUUFLGulfport/archive/refs/tags/v0.1.zip",
        "2219e6259e3ad80521a8a7ff879916624efa61eb6df1bfd80538f6f2d4befa2c",
    ),
    "augsburg": Dataset(
        (332, 485),
        {
            "Forest": "#1a7a1a", "Residential": "#d8d8d8", "Industrial": "#d85959",
            "Low plants": "#7fdd40", "Allotment": "#cc9934", "Commercial": "#8856a7",
            "Water": "#1e90ff",
        },
        {
            "hsi": ("data_HS_LR.mat", "augsburg_hsi.mat"), "lidar": ("data_DSM.mat",),
            "all": ("augsburg_gt.mat",),
            "train": ("TrainImage.mat", "train_test_gt.mat#train_data",
                      "augsburg_index.mat#augsburg_train"),
            "test": ("TestImage.mat", "train_test_gt.mat#test_data",
                     "augsburg_index.mat#augsburg_test"),
        },
        "Get the folder 'HS-SAR-DSM Augsburg' from the links at https://github.com/danfenghong/ISPRS_S2FL",
    ),
    "trento": Dataset(
        (166, 600),
        {
            "Apple trees": "#e69f00", "Buildings": "#cc3311", "Ground": "#deb887",
            "Woods": "#006400", "Vineyard": "#8856a7", "Roads": "#777777",
        },
        {
            "hsi": ("Italy_hsi.mat", "HSI_Trento.mat"),
            "lidar": ("Italy_lidar.mat", "Lidar_Trento.mat", "Lidar1_Trento.mat"),
            "all": ("allgrd.mat", "GT_Trento.mat"),
        },
        "Credit Lorenzo Bruzzone, University of Trento.",
        f"https://github.com/tyust-dayu/Trento/archive/{TRENTO}.zip",
        "b203331b039d994015c4137753f15973cb638046532b8dced6064888bf970631",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Benchmark:
    """What `benchmark` returns: a public `scene` and all its `labels`, to give to any function.

    >>> qiemamba.benchmark("houston2013", "data").labels.classes.names[1]
    'Stressed grass'
    """

    name: str
    scene: Scene
    labels: Labels  # all of them
    train: Labels | None = None
    test: Labels | None = None

    def official_split(self) -> tuple[Labels, Labels]:
        """Return the published training labels and test labels.

        >>> train_labels, test_labels = qiemamba.benchmark("houston2013", "data").official_split()
        """
        if self.train is None or self.test is None:
            raise InputError(
                f"No official split of {self.name} was found. "
                "Put TRLabel.mat and TSLabel.mat in its folder, or leave out --official."
            )
        return self.train, self.test


def benchmark(name: str, folder: AnyPath | None = None) -> Benchmark:
    """Return the `Benchmark` of this `name`: houston2013, muufl, augsburg or trento.

    Its files are in `folder`, or else in the cache. Those that may be downloaded are put there.

    >>> houston = qiemamba.benchmark("houston2013", "data")
    >>> len(houston.scene.tiles)
    1
    """
    if name not in DATASETS:
        raise InputError(f"There is no benchmark {name!r}. Choose from {', '.join(DATASETS)}.")
    dataset, root = DATASETS[name], Path(folder) if folder else cache_folder() / "data" / name
    root = root / name if (root / name).is_dir() else root
    found = _files_of(name, root)
    cube = found.pop("hsi")
    scene = Scene.open(cube, found.pop("lidar"))
    shape = scene.tiles[0].stored.shape
    has_usual_name = Path(str(cube.data)).name.lower() == USUAL_NAMES["hsi"][0].lower()
    if has_usual_name and shape != dataset.shape:
        raise implausible(
            f"{cube} has shape {shape}, but {name} has {dataset.shape}.",
            "it is another scene, since many go by that file name",
            f"Give the folder of {name}, or give these files as --hsi, --lidar and --labels.",
        )
    codes = range(1, len(dataset.legend) + 1)
    classes = Classes(tuple(codes), tuple(dataset.legend), tuple(dataset.legend.values()))
    parts: dict[str, Labels] = {}
    for role, source in found.items():
        labels = _labels(source, scene, parts.get("all")).among(classes)
        parts[role] = replace(labels, name=name)
    if "train" in parts and "test" in parts:  # a gt.mat beside them may hold only one side
        both = Labels.joined([parts["train"], parts["test"]])
        both = both[np.unique(both.position, axis=0, return_index=True)[1]]
        parts["all"] = max(parts.get("all", both), both, key=len)
    return Benchmark(name, scene, parts["all"], parts.get("train"), parts.get("test"))


def _files_of(name: str, root: Path) -> dict[str, Source]:
    """The benchmark's file for each role, downloaded if that is needed and allowed."""
    dataset = DATASETS[name]
    if "hsi" not in _find(dataset, root) and dataset.url:
        _download(dataset, root)
    found = _find(dataset, root)
    labels = ("all",) if "all" in found else ("train", "test")
    for role in ("hsi", "lidar", *labels):
        if role not in found:
            files = dict.fromkeys(own.partition("#")[0] for own in dataset.names_for(role))
            raise InputError(
                f"{root} lacks {name}'s {role} file. Put {' or '.join(files)} there. "
                f"{dataset.source}"
            )
    return found


def _find(dataset: Dataset, root: Path) -> dict[str, Source]:
    present = {
        path.name.lower(): path for path in sorted(root.rglob("*"), key=lambda p: -len(p.parts))
    }
    found: dict[str, Source] = {}
    for role in USUAL_NAMES:
        for candidate in dataset.names_for(role):
            file, _, variable = candidate.partition("#")
            if file.lower() in present:
                ignore = (0,) if role not in ("hsi", "lidar") else None
                found.setdefault(
                    role, Source(present[file.lower()], variable or None, ignore=ignore)
                )
    return found


def _download(dataset: Dataset, root: Path) -> None:
    import pooch

    note(f"Downloading {dataset.url}. {dataset.source}")
    try:
        archive = pooch.retrieve(dataset.url, f"sha256:{dataset.sha256}", "download.zip", root)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{dataset.url} could not be downloaded: {error} "
            f"Fetch it yourself, and unzip it in {root}."
        ) from error
    wanted = {name.split("#")[0] for names in dataset.files.values() for name in names}
    with zipfile.ZipFile(archive) as members:
        for member in members.namelist():
            if Path(member).name in wanted:
                with finished(root / Path(member).name) as partial:
                    partial.write_bytes(members.read(member))


def _labels(source: Source, scene: Scene, everything: Labels | None) -> Labels:
    path, shape = Path(str(source.data)), scene.tiles[0].stored.shape
    with reading(path, "benchmark labels"):
        if path.suffix.lower() in (".txt", ".zip"):
            return read_labels(_regions_of_interest(path, shape), scene.tiles)
        if path.name.lower() == "augsburg_index.mat" and everything:
            from qiemamba.formats.matlab import mat_variables

            listed = np.zeros(shape, bool)
            listed[tuple(mat_variables(path)[source.name or ""].astype(int).T)] = True
            return everything[listed[everything.row, everything.col]]
    return read_labels(source, scene.tiles)


def _regions_of_interest(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """ENVI's text export: point number, column and row, from 1. Each class restarts at 1."""
    file: Path | zipfile.Path = path
    if path.suffix.lower() == ".zip":
        names = zipfile.ZipFile(path).namelist()
        file = zipfile.Path(path, next(n for n in names if n.endswith(".txt") and "Samples" in n))
    points = re.findall(r"^\s*(\d+)\s+(\d+)\s+(\d+)", file.read_text(encoding="latin-1"), re.M)
    number, col, row = np.array(points, int).T
    codes = np.zeros(shape, "uint8")
    codes[row - 1, col - 1] = np.cumsum(number == 1)
    return codes
