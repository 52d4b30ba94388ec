"""The families of graphs that `kind` names.

A family is a function of the agents. Its other arguments are the `[topology]` keys that it takes, and `rng`
if it is random. The schema and the reference take a key's type and description from its annotation, and
`netsim list` takes the first line of the docstring.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.scenario.fields import Count, Positive
from netsim.topology.shape import Shape, check_size

Generate = Callable[..., Shape]

Degree = Annotated[
    Count,
    "Neighbours of an agent: exactly for regular, on average for small-world and scale-free. Default 4.",
]
Chance = Annotated[
    float,
    Field(ge=0, le=1),
    "The chance of an edge in erdos-renyi (default 2 ln(n)/n), or of rewiring one in small-world (0.1).",
]
Radius = Annotated[
    Positive, "How far a geometric graph's links reach in the unit square. Default sqrt(ln(n)/n)."
]
Rows = Annotated[Count, "The rows of a grid or torus. Default: as near to square as the agents allow."]
Branching = Annotated[Count, "The children of each node of a tree. Default 2."]

#: Up to this many points, comparing all pairs is quicker than importing SciPy's tree.
_FEW_POINTS = 300


@dataclass(frozen=True)
class Family:
    generate: Generate
    #: The key, between 0 and 1, that widens the spectral gap as it grows.
    dial: str | None
    #: What a key is when it is left out, for a number of agents.
    defaults: dict[str, Callable[[int], Any]]

    @property
    def random(self) -> bool:
        return "rng" in inspect.signature(self.generate).parameters

    @property
    def arguments(self) -> dict[str, Any]:
        """Each with its annotation."""
        parameters = inspect.signature(self.generate).parameters
        return {key: each.annotation for key, each in parameters.items() if key not in ("n", "rng")}

    @property
    def keys(self) -> set[str]:
        return {*self.arguments, *(["spectral_gap"] if self.dial else [])}


FAMILIES: dict[str, Family] = {}
#: Each kind's name, and a line about it.
KINDS: dict[str, str] = {}


def family(dial: str | None = None, **defaults: Callable[[int], Any]) -> Callable[[Generate], Generate]:
    def register(generate: Generate) -> Generate:
        name = generate.__name__.replace("_", "-")
        FAMILIES[name] = Family(generate, dial, defaults)
        KINDS[name] = (generate.__doc__ or "").partition("\n")[0]
        return generate

    return register


def kinds_keys() -> dict[str, Any]:
    """The optional fields that the families add to `[topology]`, which has `directed` in any case."""
    fields = {}
    for name, each in FAMILIES.items():
        for key, annotation in each.arguments.items():
            words = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
            if key != "directed" and key not in fields:
                fields[key] = (
                    annotation | None,
                    Field(None, description=words[0] if words else f"For {name}."),
                )
    return fields


def _lattice(rows: int, columns: int, wrap: bool, description: str) -> Shape:
    """A product of two paths or two cycles, whose Laplacian's eigenvalues are sums of theirs."""
    node = np.arange(rows * columns).reshape(rows, columns)
    sources, targets, smallest, largest = [], [], math.inf, 0.0
    for lines in (node, node.T):
        length = lines.shape[1]
        closed = wrap and length > 2
        edges = length if closed else length - 1
        sources.append(lines[:, :edges].ravel())
        targets.append(np.roll(lines, -1, axis=1)[:, :edges].ravel())
        if edges:
            period = length if closed else 2 * length
            smallest = min(smallest, 4 * math.sin(math.pi / period) ** 2)
            largest += 4 * math.sin(math.pi * min(period // 2, length - 1) / period) ** 2
    source, target = np.concatenate(sources), np.concatenate(targets)
    return Shape(node.size, source, target, description, laplacian_ends=(smallest, largest))


def _squarest(n: int) -> int:
    return next(rows for rows in range(math.isqrt(n), 0, -1) if n % rows == 0)


def _columns(n: int, rows: int) -> int:
    if n % rows:
        raise ScenarioError(f"{n} agents do not fill {rows} equal rows. Try rows = {_squarest(n)}")
    return n // rows


def _ends(graph: Any) -> tuple[Array, Array]:
    source, target = np.array(list(graph.edges), dtype=np.int64).reshape(-1, 2).T
    return source, target


def _seed(rng: Generator) -> int:
    """networkx is several times faster with an integer seed than with a NumPy generator."""
    return int(rng.integers(2**63))


def _check_degree(n: int, degree: int) -> None:
    if degree >= n:
        raise ScenarioError(f"each of {n} agents has at most {n - 1} neighbours. Lower degree = {degree}")
    check_size(n, n * degree)


def _half_degree(n: int, degree: int, reason: str) -> int:
    _check_degree(n, degree)
    if degree % 2 and degree < n - 1:
        raise ScenarioError(f"degree = {degree} must be even, because {reason}. Try {degree + 1}")
    return (degree + 1) // 2


def _up_to_four(n: int) -> int:
    return min(4, n - 1)


@family()
def ring(n: int, directed: bool = False) -> Shape:
    """A cycle; one way round if `directed`."""
    if directed:
        return Shape(n, np.arange(n), (np.arange(n) + 1) % n, f"ring of {n}", directed)
    return _lattice(1, n, True, f"ring of {n}")


@family()
def path(n: int) -> Shape:
    """A line."""
    return _lattice(1, n, False, f"path of {n}")


@family(rows=_squarest)
def grid(n: int, rows: Rows) -> Shape:
    """A rectangle of `rows` rows, numbered row by row."""
    return _lattice(rows, _columns(n, rows), False, f"{rows} x {n // rows} grid")


@family(rows=_squarest)
def torus(n: int, rows: Rows) -> Shape:
    """A grid whose rows and columns wrap round."""
    return _lattice(rows, _columns(n, rows), True, f"{rows} x {n // rows} torus")


@family()
def star(n: int) -> Shape:
    """Agent 0 joined to every other."""
    return Shape(n, np.zeros(n - 1, np.int64), np.arange(1, n), f"star of {n}")


@family()
def complete(n: int) -> Shape:
    """Every pair joined."""
    check_size(n, n * (n - 1))
    source, target = np.triu_indices(n, 1)
    return Shape(n, source, target, f"complete graph of {n}", laplacian_ends=(n, n))


@family()
def exponential(n: int, directed: bool = False) -> Shape:
    """Agent i joined to i + 1, i + 2, i + 4 and so on; one way if `directed`."""
    hops = 2 ** np.arange((n - 1).bit_length())
    check_size(n, n * len(hops) * (1 if directed else 2))
    source = np.repeat(np.arange(n), len(hops))
    return Shape(n, source, (source + np.tile(hops, n)) % n, f"exponential graph of {n}", directed)


@family()
def hypercube(n: int) -> Shape:
    """Agents joined where their numbers differ in one bit; a power of two of them."""
    bits = n.bit_length() - 1
    if n != 2**bits:
        raise ScenarioError(f"a hypercube needs a power of two agents. Try {2**bits} or {2 ** (bits + 1)}")
    source, bit = np.nonzero(np.arange(n)[:, None] & 2 ** np.arange(bits))
    return Shape(n, source, source - 2**bit, f"hypercube of {n}", laplacian_ends=(2, 2 * bits))


@family(branching=lambda n: 2)
def tree(n: int, branching: Branching) -> Shape:
    """A balanced tree from agent 0, with `branching` children to a node."""
    child = np.arange(1, n)
    return Shape(n, (child - 1) // branching, child, f"{branching}-ary tree of {n}")


@family(degree=_up_to_four)
def regular(n: int, rng: Generator, degree: Degree) -> Shape:
    """Random, with exactly `degree` neighbours each."""
    import networkx

    _check_degree(n, degree)
    if n * degree % 2:
        raise ScenarioError(
            f"no graph of {n} agents is {degree}-regular: an edge has two ends, so agents x degree must "
            "be even. Change either by one"
        )
    if degree == 1 and n > 2:
        raise ScenarioError("degree = 1 leaves the agents in separate pairs. Use 2 or more")
    if degree == 2:  # Only a single cycle is connected, and it is rarely drawn by chance.
        source = rng.permutation(n)
        target = np.roll(source, 1)
    elif 2 * degree > n:  # Random pairing almost never completes a dense graph, so draw what it lacks.
        lacking = networkx.random_regular_graph(n - 1 - degree, n, _seed(rng))
        source, target = np.nonzero(~networkx.to_numpy_array(lacking, range(n), dtype=bool))
    else:
        source, target = _ends(networkx.random_regular_graph(degree, n, _seed(rng)))
    return Shape(n, source, target, f"random {degree}-regular graph of {n}")


@family(dial="p", p=lambda n: round(2 * math.log(n) / n, 9))
def erdos_renyi(n: int, rng: Generator, p: Chance, directed: bool = False) -> Shape:
    """Random: each pair joined with chance `p`, or to a `spectral_gap`; may be `directed`."""
    check_size(n, p * n * (n - 1))
    if p > 0.5:
        chosen = rng.random((n, n)) < p
        source, target = np.nonzero(chosen if directed else np.triu(chosen))
    else:
        # A Poisson number of darts hits each pair independently, in time linear in the links.
        # A larger p only throws more of the same darts, which steadies the search for a gap.
        counting, aiming = rng.spawn(2)
        darts = counting.poisson(-math.log1p(-p) * n * n / (1 if directed else 2))
        source, target = aiming.integers(n, size=(darts, 2)).T
    return Shape(n, source, target, f"Erdos-Renyi graph of {n}, p = {p:.3g}", directed)


@family(dial="p", degree=_up_to_four, p=lambda n: 0.1)
def small_world(n: int, rng: Generator, degree: Degree, p: Chance) -> Shape:
    """Watts-Strogatz: a ring of `degree` neighbours, rewired with chance `p` or to a `spectral_gap`."""
    import networkx

    each_side = _half_degree(n, degree, "an agent starts with as many neighbours on each side")
    source, target = _ends(networkx.watts_strogatz_graph(n, 2 * each_side, p, _seed(rng)))
    return Shape(n, source, target, f"small-world graph of {n}, degree {degree}, p = {p:.3g}")


@family(degree=_up_to_four)
def scale_free(n: int, rng: Generator, degree: Degree) -> Shape:
    """Barabasi-Albert: hubs by preferential attachment, with a mean of about `degree` neighbours."""
    import networkx

    brought = _half_degree(n, degree, "each new agent brings half as many edges")
    graph = networkx.barabasi_albert_graph(n, brought, _seed(rng))
    return Shape(n, *_ends(graph), f"scale-free graph of {n}, degree {degree}")


@family(dial="radius", radius=lambda n: round(math.sqrt(math.log(max(n, 2)) / n), 9))
def geometric(n: int, rng: Generator, radius: Radius) -> Shape:
    """Random points in the unit square, joined within `radius`, or to a `spectral_gap`."""
    check_size(n, n * (n - 1) * min(1, math.pi * min(radius, 1) ** 2))
    points = rng.random((n, 2))
    if n <= _FEW_POINTS:
        source, target = np.nonzero(np.triu(np.hypot(*(points.T[:, None] - points.T[:, :, None])) <= radius))
    else:
        from scipy.spatial import KDTree

        source, target = KDTree(points).query_pairs(radius, output_type="ndarray").T
    return Shape(n, source, target, f"geometric graph of {n}, radius {radius:.3g}")
