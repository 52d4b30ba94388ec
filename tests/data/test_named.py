import gzip
import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image
from support import data_file

from netsim import Objective, ScenarioError
from netsim.data import named
from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder served on loopback, which stands in for every download site."""
    folder = tmp_path / "site"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("LIBSVM_SITE", "MNIST_SITE", "TINY_IMAGENET_SITE"):
        monkeypatch.setattr(named, name, f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NETSIM_DATA", raising=False)
    yield folder
    server.shutdown()
    server.server_close()


def test_a_download_is_kept_and_local_data_comes_first(site, tmp_path, monkeypatch):
    (site / "a9a.t").write_text("1 122:1\n" * 16_281)
    assert named.DATASETS["a9a.t"].read().features.shape == (16_281, 123)
    (site / "a9a.t").unlink()
    assert named.DATASETS["a9a.t"].read().labels[0] == 1
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/deep/a9a.t").write_text("-1 122:1\n" * 16_281)
    monkeypatch.setenv("NETSIM_DATA", str(tmp_path / "data"))
    assert named.DATASETS["a9a.t"].read().labels[0] == -1


def test_bad_downloads_are_refused(site, private_cache):
    with pytest.raises(ScenarioError, match=r"downloading it failed.*NETSIM_DATA"):
        named.DATASETS["w8a"].read()
    (site / "a9a").write_text("1 1:1\n")
    with pytest.raises(ScenarioError, match="a9a has 32,561"):
        named.DATASETS["a9a"].read()
    (site / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(ScenarioError, match="checksum"):
        named.DATASETS["mnist"].read()
    assert not list(private_cache.glob("train-*"))


def test_tiny_imagenet_is_read_from_its_zip_with_grey_images(site, monkeypatch):
    path = site / "tiny-imagenet-200.zip"
    images = {"train/n2/images/n2_0": 200, "train/n1/images/n1_0": 50, "val/images/val_0": 190}
    with zipfile.ZipFile(path, "w") as archive:
        for name, shade in images.items():
            Image.new("L", (64, 64), shade).save(jpeg := io.BytesIO(), "JPEG")
            archive.writestr(f"tiny-imagenet-200/{name}.JPEG", jpeg.getvalue())
        archive.writestr("tiny-imagenet-200/val/val_annotations.txt", "val_0.JPEG\tn2\t0\t0\t9\t9\n")
    monkeypatch.setitem(named.MD5, path.name, hashlib.md5(path.read_bytes()).hexdigest())

    class Shade(Objective):
        label_kind, takes_images, dimension = "classes", True, 1

        def loss(self, x, features, labels):
            return 0.0

        def loss_gradient(self, x, features, labels):
            return 0.0

        def predict(self, x, features):
            return features[:, 0, 0, 0] > 100

    problem = build_problem(ProblemSettings(objective=Shade, data="tiny-imagenet"), 2, 0)
    features = problem.shards(np.array([1])).features
    assert (features.shape, features.dtype) == ((1, 3, 64, 64), np.uint8)
    figures = problem.measure(np.zeros(1))
    assert figures["train_accuracy"] == figures["test_accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "file", "shape", "classes"),
    [
        ("digits-binary", None, (1797, 64), 2),
        ("breast-cancer", None, (569, 30), 2),
        ("diabetes", None, (442, 10), 214),
        ("iris", None, (150, 4), 3),
        ("wine", None, (178, 13), 3),
        ("w8a-all", "w8a.t", (64_700, 300), 2),
        ("covertype", "covertype_small_labels.csv.gz", (100_000, 54), 7),
        ("mnist.t", "t10k-labels-idx1-ubyte.gz", (10_000, 1, 28, 28), 10),
        ("tiny-imagenet.t", "tiny-imagenet-10class-sample.tar.gz", (500, 3, 64, 64), 10),
    ],
)
def test_known_sets_have_their_published_shapes(name, file, shape, classes):
    if file:
        data_file(file)
    data = named.DATASETS[name].read()
    assert (data.features.shape, len(np.unique(data.labels))) == (shape, classes)
