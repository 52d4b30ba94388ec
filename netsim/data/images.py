"""MNIST and Tiny-ImageNet in their published formats. Pixels stay uint8."""

import io
import zlib
from pathlib import Path

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset
from netsim.errors import ScenarioError
from netsim.text.files import open_file


def read_idx(path: Path) -> Array:
    """An IDX file of unsigned bytes."""
    try:
        with open_file(path, "rb") as file:
            content = file.read()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it has no IDX header")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape).copy()
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise ScenarioError(f"{path} is damaged ({error}). Delete it, and fetch it again.") from error


def read_tiny_imagenet(path: Path, part: str) -> Dataset:
    """The archive's "train" or "val" images in order of name, labelled with their WordNet ids."""
    import tarfile
    import zipfile

    from PIL import Image

    try:
        files = _members(path, f"/{part}/")
        names = sorted(name for name in files if name.endswith(".JPEG"))
        if part == "train":
            labels = [name.partition("_")[0] for name in names]
        else:
            classes = dict(line.split()[:2] for line in files["val_annotations.txt"].decode().splitlines())
            labels = [classes[name] for name in names]
        pixels = np.empty((len(names), 3, 64, 64), np.uint8)
        for image, name in zip(pixels, names):
            image[:] = np.asarray(Image.open(io.BytesIO(files[name])).convert("RGB")).transpose(2, 0, 1)
    except (OSError, EOFError, KeyError, ValueError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise ScenarioError(f"{path} is damaged ({error!r}). Delete it, and fetch it again.") from error
    return Dataset("tiny-imagenet", pixels, np.array(labels))


def _members(path: Path, folder: str) -> dict[str, bytes]:
    import tarfile
    import zipfile

    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return {Path(name).name: archive.read(name) for name in archive.namelist() if folder in name}
    with tarfile.open(path) as tar:
        files = ((member.name, tar.extractfile(member)) for member in tar if folder in member.name)
        return {Path(name).name: file.read() for name, file in files if file}
