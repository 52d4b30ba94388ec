"""What happens before a run starts, each piece against a floor, with the worst ratio first.

Times are processor time on one thread. The cache of parsed files is empty unless a case says otherwise.
Cases on a9a, w8a, covertype and MNIST need them under $NETSIM_DATA, and are left out if they are not there.
"""

import argparse
import bz2
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file
from threadpoolctl import threadpool_limits

from netsim.data.dataset import Reading
from netsim.data.named import find_local
from netsim.data.prepare import prepare
from netsim.data.sources import load
from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings
from netsim.scenario.topology import TopologySettings
from netsim.topology.build import build_graph
from tables import print_table
from timing import processor_time

AGENTS = 100
#: Lanczos needs about this many on a matrix whose ends stand well apart from the rest of its spectrum.
PRODUCTS = 100
#: A piece that takes less is listed last, whatever its ratio.
NOTICEABLE_SECONDS = 0.01


class Case(NamedTuple):
    name: str
    seconds: float
    floor: str
    floor_seconds: float


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of three times, or of fewer if they are long, and the result. Child processes count."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.2:
        started = processor_time()
        result = work()
        times.append(processor_time() - started)
    return min(times), result


def compare(name: str, work: Callable[[], Any], floor: str, floor_work: Callable[[], Any]) -> Case:
    return Case(name, timed(work)[0], floor, timed(floor_work)[0])


def read(source: Path | str) -> Any:
    shutil.rmtree(os.environ["NETSIM_CACHE"], ignore_errors=True)
    return load(str(source), Reading(), "data")


def data_files(folder: Path) -> Iterator[Case]:
    for name in ("a9a", "w8a"):
        if path := find_local(name):
            floor = "load_svmlight_file", partial(load_svmlight_file, str(path))
            yield compare(f"LIBSVM, {name}", partial(read, path), *floor)
            yield compare(f"LIBSVM, {name}, cached", partial(load, str(path), Reading(), "data"), *floor)
            (packed := folder / f"{name}.bz2").write_bytes(bz2.compress(path.read_bytes(), 1))
            yield compare(
                f"LIBSVM, {name}.bz2", partial(read, packed), floor[0], partial(floor[1].func, str(packed))
            )
    if path := find_local("covertype_small_features.csv.gz"):
        yield compare(
            "covertype",
            partial(read, "covertype"),
            "loadtxt",
            partial(np.loadtxt, path, delimiter=",", skiprows=1),
        )
    if images := find_local("train-images-idx3-ubyte.gz"):
        yield compare("MNIST", partial(read, "mnist"), "gunzip", lambda: gzip.decompress(images.read_bytes()))

    rng = np.random.default_rng(0)
    for rows, columns in [(200_000, 4), (20_000, 50), (20, 50_000)]:
        np.savetxt(path := folder / f"{rows}.csv", rng.normal(size=(rows, columns)), "%.6g", ",")
        floor = "loadtxt", partial(np.loadtxt, path, delimiter=",")
        yield compare(f"CSV, {rows:,} x {columns:,}", partial(read, path), *floor)
    text = (folder / "20000.csv").read_text()
    floor = "loadtxt, on a clean file", partial(np.loadtxt, folder / "20000.csv", delimiter=",")
    (path := folder / "commas.csv").write_text(text.replace(",", ";").replace(".", ","))
    yield compare("CSV with decimal commas, 20,000 x 50", partial(read, path), *floor)
    (path := folder / "words.csv").write_text("a," * 50 + "kind\n" + text.replace("\n", ",cat\n"))
    yield compare("CSV with text labels, 20,000 x 50", partial(read, path), *floor)

    np.savez(archive := folder / "data.npz", X=rng.normal(size=(100_000, 100)), y=np.ones(100_000))
    yield compare("npz, 100,000 x 100", partial(read, archive), "numpy.load", lambda: dict(np.load(archive)))
    (shards := folder / "shards").mkdir()
    for agent in range(1000):
        np.savetxt(shards / f"{agent}.csv", rng.normal(size=(50, 10)), "%.6g", ",")
    yield compare(
        "1,000 CSV files of 50 x 10",
        partial(read, shards),
        "loadtxt",
        lambda: [np.loadtxt(file, delimiter=",") for file in shards.iterdir()],
    )


def sparse_rows(rows: int, columns: int, rng: np.random.Generator) -> Any:
    """Like counts of words: 30 to a row, and a few columns in most rows."""
    column = (columns ** rng.random(30 * rows)).astype(np.int32) - 1
    row = np.arange(rows, dtype=np.int32).repeat(30)
    return sparse.csr_array((np.full(len(row), 30**-0.5), (row, column)), (rows, columns))


def labelled(features: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    scores = features @ rng.normal(size=features.shape[1])
    return features, np.sign(scores / scores.std() + rng.logistic(size=len(scores)) / 2)


def splits() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    order = rng.permutation(100_000)
    for form, features in [
        ("dense", rng.normal(size=(100_000, 100))),
        ("sparse", sparse_rows(100_000, 10**6, rng)),
    ]:
        data = labelled(features, rng)
        for name, keys in [
            ("shuffle", {}),
            ("Dirichlet split", {"split": "dirichlet"}),
            ("standardize, with an intercept", {"standardize": True, "intercept": True}),
        ]:
            settings = ProblemSettings(data=data, **keys)
            work = partial(prepare, settings, settings.objective_class(), 1000, 0, False)
            yield compare(
                f"{name}, 100,000 {form} rows", work, "one gather", partial(features.__getitem__, order)
            )


def graph_case(name: str, keys: dict[str, Any], source: Any = None, spectra: int = 1) -> Case:
    """The floor is a library's function for the edges, if there is one; sorting them; and the spectrum."""
    seconds, graph = timed(lambda: build_graph(TopologySettings(**keys), 0))
    agents, codes = graph.agents, np.random.default_rng(0).permutation(len(graph.source))
    matrix = sparse.csr_array((graph.weight, (graph.source, graph.target)), (agents, agents))

    def floor() -> None:
        if source:
            source()
        np.sort(codes)
        if agents <= PRODUCTS:
            np.linalg.eigvalsh(matrix.toarray())
        else:
            for _ in range(PRODUCTS):
                matrix @ np.ones(agents)

    spectrum = "eigvalsh" if agents <= PRODUCTS else f"{PRODUCTS} products"
    words = (f"{source.func.__name__}, " if source else "") + spectrum + f", {spectra} times" * (spectra > 1)
    return Case(name, seconds, words, spectra * timed(floor)[0])


def near_pairs(n: int) -> Any:
    points = np.random.default_rng(0).random((n, 2))
    return KDTree(points).query_pairs(np.sqrt(np.log(n) / n), output_type="ndarray")


def graphs() -> Iterator[Case]:
    draws = {
        "regular": partial(networkx.random_regular_graph, d=4, seed=0),
        "small-world": partial(networkx.watts_strogatz_graph, k=4, p=0.1, seed=0),
        "scale-free": partial(networkx.barabasi_albert_graph, m=2, seed=0),
        "geometric": near_pairs,
    }
    for kind in ("ring", "torus", "star", "tree", "exponential", "complete", "erdos-renyi", *draws):
        for agents in (16, 1000, 3000 if kind == "complete" else 100_000):
            draw = partial(draws[kind], n=agents) if kind in draws else None
            yield graph_case(f"{kind} of {agents:,}", {"kind": kind, "agents": agents}, draw)
    keys = {"kind": "grid", "agents": 100_000, "weights": "metropolis"}
    yield graph_case("grid of 100,000, Metropolis weights", keys)
    for kind, agents, gap in [
        ("erdos-renyi", 100, 0.05),
        ("erdos-renyi", 1000, 0.5),
        ("geometric", 1000, 0.01),
    ]:
        keys = {"kind": kind, "agents": agents, "spectral_gap": gap}
        yield graph_case(f"{kind} of {agents:,}, drawn to a gap of {gap}", keys, spectra=10)


def graph_files(folder: Path) -> Iterator[Case]:
    def random_edges(agents: int) -> Any:
        graph = build_graph(TopologySettings(kind="erdos-renyi", agents=agents), 0)
        return np.c_[graph.source, graph.target][graph.source < graph.target]

    edges = random_edges(20_000)
    np.savetxt(path := folder / "edges.txt", edges, "%d")
    yield graph_case(f"edge list of {len(edges):,}", {"file": path}, partial(np.loadtxt, path, int))
    np.savetxt(path := folder / "names.csv", edges, "n%d", ",", header="from,to", comments="")
    reader = partial(networkx.read_edgelist, path, delimiter=",")
    yield graph_case(f"edge list of {len(edges):,}, with names", {"file": path}, reader)

    network = networkx.Graph(random_edges(1000).tolist())
    np.savetxt(path := folder / "matrix.csv", networkx.to_numpy_array(network), "%d", ",")
    yield graph_case("adjacency matrix of 1,000", {"file": path}, partial(np.loadtxt, path, delimiter=","))
    for form in ("graphml", "gml"):
        getattr(networkx, f"write_{form}")(network, path := folder / f"graph.{form}")
        yield graph_case(f"{form} of 1,000", {"file": path}, partial(getattr(networkx, f"read_{form}"), path))


def problem_cases(name: str, data: tuple[Any, Any], solver: str, **keys: Any) -> Iterator[Case]:
    features, labels = data
    settings = ProblemSettings(data=data, split="contiguous", optimum="unknown", **keys)
    problem = build_problem(settings, AGENTS if features.shape[1] < 10**6 else 10, 0)
    objective = problem.objective(np.arange(problem.agents))

    def products() -> None:
        for _ in range(PRODUCTS // 2):
            features.T @ (features @ np.ones(features.shape[1]))

    yield compare(f"L and mu, {name}", objective.curvature, f"{PRODUCTS} products", products)
    l1, l2 = settings.l1, settings.l2
    if settings.objective != "least-squares":
        model = linear_model.LogisticRegression(C=1 / (len(labels) * (l1 + l2)), l1_ratio=l1 / (l1 + l2))
        model.set_params(solver=solver, max_iter=1000)
    elif l1:
        model = linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), max_iter=10_000)
    else:
        model = linear_model.Ridge(len(labels) * l2, solver=solver)
    fit = partial(model.set_params(fit_intercept=False, tol=1e-10).fit, features, labels)
    yield compare(f"optimum, {name}", partial(objective.minimizer, l1), f"scikit-learn's {solver}", fit)


def problems() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for rows, columns, solver in [
        (100_000, 10, "newton-cholesky"),
        (5000, 900, "newton-cg"),
        (500, 10_000, "newton-cg"),
    ]:
        data = labelled(rng.normal(size=(rows, columns)), rng)
        yield from problem_cases(f"logistic, {rows:,} x {columns:,}", data, solver, l2=1e-2)
        name = f"least squares, {rows:,} x {columns:,}"
        yield from problem_cases(name, data, "cholesky", objective="least-squares", l2=1e-2)
    data = labelled(rng.normal(size=(500, 2000)), rng)
    keys = {"objective": "least-squares", "l1": 0.03, "l2": 1e-3}
    yield from problem_cases("lasso, 500 x 2,000", data, "coordinate descent", **keys)
    data = labelled(sparse_rows(20_000, 10**6, rng), rng)
    yield from problem_cases("logistic, sparse 20,000 x 1,000,000", data, "newton-cg", l2=1e-4)
    data = labelled(sparse_rows(10_000, 20_000, rng), rng)
    yield from problem_cases("l1 logistic, sparse 10,000 x 20,000", data, "saga", l2=1e-5, l1=1e-4)
    for name, rows, solver, keys in [
        ("a9a", 32_500, "newton-cholesky", {"l2": 1e-3}),
        ("a9a", 32_500, "saga", {"l2": 1e-3, "l1": 1e-4}),
        ("w8a", 49_700, "newton-cholesky", {"l2": 1e-6}),
        ("breast-cancer", 500, "newton-cholesky", {"l2": 1e-4}),
        ("digits", 1700, "newton-cg", {"objective": "softmax", "l2": 1e-3}),
        ("wine", 100, "newton-cholesky", {"objective": "softmax", "l2": 1e-4}),
        ("covertype", 5000, "newton-cholesky", {"objective": "softmax", "l2": 1e-3}),
    ]:
        file = {"a9a": "a9a", "w8a": "w8a", "covertype": "covertype_small_features.csv.gz"}.get(name)
        if file is None or find_local(file):
            data = read(name).take(slice(rows))
            title = f"{'l1 ' * ('l1' in keys)}{keys.get('objective', 'logistic')}, {name}"
            yield from problem_cases(title, (data.features, data.labels), solver, **keys)


def imports(folder: Path) -> Iterator[Case]:
    """A new process that builds a small graph and problem, whose time is mostly that of its imports."""

    def process(code: str) -> Callable[[], Any]:
        start = "from netsim.plan import *; import netsim.scenario.schema as s"
        return partial(subprocess.run, [sys.executable, "-c", f"{start}; {code}"], check=True)

    (edges := folder / "small.txt").write_text("0 1\n1 2\n")
    (rows := folder / "small.svm").write_text("1 1:1\n-1 2:1\n" * 50)
    ring = {"kind": "ring", "agents": 16}
    for name, topology, problem in [
        ("ring, synthetic data", ring, {}),
        ("erdos-renyi, least squares", ring | {"kind": "erdos-renyi"}, {"objective": "least-squares"}),
        ("regular, digits (cached)", ring | {"kind": "regular"}, {"data": "digits-binary"}),
        ("geometric, softmax", ring | {"kind": "geometric"}, {"objective": "softmax"}),
        ("edge list, average", {"file": str(edges)}, {"objective": "average", "rows_per_agent": 5}),
        ("ring, a small LIBSVM file", ring, {"data": str(rows)}),
    ]:
        code = f"g = build_graph(s.TopologySettings(**{topology}), 0)"
        code += f"; build_problem(s.ProblemSettings(l2=0.01, **{problem}), g.agents, 0)"
        process(code)()
        yield compare(f"new process: {name}", process(code), "netsim's own imports", process("pass"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(scratch)
        groups = {
            "data": data_files(folder),
            "splits": splits(),
            "graphs": graphs(),
            "graph-files": graph_files(folder),
            "problems": problems(),
            "imports": imports(folder),
        }
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--only", nargs="+", choices=groups, default=groups)
        os.environ.update(NETSIM_CACHE=str(folder / "cache"), NETSIM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        warnings.filterwarnings("ignore", module="sklearn")
        cases = [case for group in parser.parse_args().only for case in groups[group]]
    cases.sort(key=lambda case: (case.seconds > NOTICEABLE_SECONDS, case.seconds / case.floor_seconds))
    print_table(
        ["case", "ms", "floor", "its ms", "ratio"],
        [
            [name, f"{1000 * took:,.1f}", floor_name, f"{1000 * floor:,.1f}", f"{took / floor:.1f}"]
            for name, took, floor_name, floor in reversed(cases)
        ],
    )


if __name__ == "__main__":
    main()
