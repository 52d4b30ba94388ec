"""Data sets by name: looked for under $NETSIM_DATA, then in the user's cache, then downloaded."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from netsim.data import images
from netsim.data.cache import cache_folder, cached, digest
from netsim.data.dataset import Dataset, Reading, align, join
from netsim.data.files import read_file
from netsim.errors import ScenarioError

LIBSVM_SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary/"
MNIST_SITE = "https://ossci-datasets.s3.amazonaws.com/mnist/"
TINY_IMAGENET_SITE = "http://cs231n.stanford.edu/"
MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    "tiny-imagenet-200.zip": "90528d7ca1a48142e341f4ef8d21d0de",
}


@dataclass(frozen=True)
class Known:
    """A data set that a scenario can name."""

    description: str
    read: Callable[[], Dataset]
    test: str | None = None  # the default test data
    positive_label: int | None = None  # the class that a binary loss sets against the rest by default


def find_local(*names: str) -> Path | None:
    """The first of these files under $NETSIM_DATA or, failing that, in the cache."""
    found: dict[str, Path] = {}
    if root := os.environ.get("NETSIM_DATA"):
        for folder, folders, files in os.walk(os.path.expanduser(root), followlinks=True):
            folders.sort()
            found = {name: Path(folder, name) for name in names if name in files} | found
            if names[0] in found:
                break
    candidates = [found[name] for name in names if name in found] + [cache_folder() / n for n in names]
    return next((path for path in candidates if path.is_file()), None)


def fetch(site: str, name: str, *also: str) -> Path:
    """The file `name`, or a local copy under one of its other names."""
    if local := find_local(name, *also):
        return local
    import pooch

    try:
        checksum = f"md5:{MD5[name]}" if name in MD5 else None
        return Path(pooch.retrieve(site + name, checksum, name, cache_folder()))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise ScenarioError(
            f"problem.data: {name} is not under $NETSIM_DATA, and downloading it failed ({cause}). "
            f"Fetch {site}{name} and put it under $NETSIM_DATA or in {cache_folder()}."
        ) from error


def _libsvm(name: str, rows: int, columns: int, *also: str) -> Dataset:
    path = fetch(LIBSVM_SITE, name, *also, f"{name}.txt", f"{name}.bz2", f"{name}.gz")
    data = read_file(path, Reading())
    # No checksums are published for these, and good copies differ in white space.
    if len(data) != rows or data.features.shape[1] > columns or not data.is_sparse:
        raise ScenarioError(
            f"{path} has {len(data):,} rows of {data.features.shape[1]} columns, but {name} has {rows:,} of "
            f"{columns}. Delete it if it is damaged, or give its path to use it as it is."
        )
    return align([data], columns)[0]


def _w8a_all() -> Dataset:
    return replace(join("w8a-all", [DATASETS["w8a"].read(), DATASETS["w8a.t"].read()]), offsets=None)


def _covertype() -> Dataset:
    features, labels = (find_local(f"covertype_small_{part}.csv.gz") for part in ("features", "labels"))
    if not (features and labels) or find_local("covtype.libsvm.binary.bz2", "covtype.libsvm.binary"):
        return _libsvm("covtype.libsvm.binary.bz2", 581_012, 54, "covtype.libsvm.binary")
    columns = [read_file(path, Reading(labelled=False)).features for path in (features, labels)]
    return Dataset("covertype", columns[0], columns[1][:, 0])


def _mnist(part: str) -> Dataset:
    names = f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"
    pixels, labels = (images.read_idx(fetch(MNIST_SITE, f"{name}.gz", name)) for name in names)
    return Dataset("mnist", pixels[:, None], labels.astype(np.float64))


def _tiny_imagenet(part: str) -> Dataset:
    path = fetch(TINY_IMAGENET_SITE, "tiny-imagenet-200.zip", "tiny-imagenet-10class-sample.tar.gz")
    return cached("tiny-imagenet", digest(path, part), lambda: images.read_tiny_imagenet(path, part))


def _bundled(loader: str, scale: float = 1.0) -> Dataset:
    def read() -> Dataset:
        from sklearn import datasets

        features, labels = getattr(datasets, f"load_{loader}")(return_X_y=True)
        return Dataset(loader, features * scale, labels.astype(np.float64))

    return cached(loader, f"scikit-learn-{loader}", read)


def _digits_binary() -> Dataset:
    data = DATASETS["digits"].read()
    assert data.labels is not None
    return replace(data, labels=np.where(data.labels >= 5, 1.0, -1.0))


DATASETS = {
    "digits": Known("1,797 x 64, 10 classes, pixels in [0, 1]; bundled", partial(_bundled, "digits", 1 / 16)),
    "digits-binary": Known("digits, with 5 to 9 against 0 to 4; bundled", _digits_binary),
    "breast-cancer": Known("569 x 30, 2 classes, unscaled; bundled", partial(_bundled, "breast_cancer")),
    "diabetes": Known("442 x 10, regression; bundled", partial(_bundled, "diabetes")),
    "iris": Known("150 x 4, 3 classes; bundled", partial(_bundled, "iris")),
    "wine": Known("178 x 13, 3 classes, unscaled; bundled", partial(_bundled, "wine")),
    "a9a": Known("32,561 x 123, sparse, 2 classes", partial(_libsvm, "a9a", 32_561, 123)),
    "a9a.t": Known("a9a's 16,281 test rows", partial(_libsvm, "a9a.t", 16_281, 123)),
    "w8a": Known("49,749 x 300, sparse, 2 classes", partial(_libsvm, "w8a", 49_749, 300)),
    "w8a.t": Known("w8a's 14,951 test rows", partial(_libsvm, "w8a.t", 14_951, 300)),
    "w8a-all": Known("w8a and w8a.t together: 64,700 rows", _w8a_all),
    "covertype": Known("54 columns, unscaled; class 2 against the rest", _covertype, positive_label=2),
    "mnist": Known("60,000 images of 28 x 28, 10 classes", partial(_mnist, "train"), "mnist.t"),
    "mnist.t": Known("MNIST's 10,000 test images", partial(_mnist, "t10k")),
    "tiny-imagenet": Known(
        "100,000 images of 3 x 64 x 64, 200 classes", partial(_tiny_imagenet, "train"), "tiny-imagenet.t"
    ),
    "tiny-imagenet.t": Known("Tiny-ImageNet's validation images", partial(_tiny_imagenet, "val")),
}
