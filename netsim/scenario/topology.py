"""The `[topology]` table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    field_validator,
    model_validator,
)

from netsim.errors import suggest
from netsim.scenario.fields import AnyCase, Count, File, Pair, Section
from netsim.topology.kinds import FAMILIES, KINDS, kinds_keys

#: The ways to give a graph, and the keys that go with each. A kind names more of its own.
_SOURCES = {
    "kind": {"weights"},
    "file": {"weights", "directed", "largest_component", "file_format"},
    "edges": {"weights", "directed", "largest_component"},
    "graph": {"weights", "directed", "largest_component"},
    "matrix": set(),
}


class _Kind(Section):
    kind: Annotated[str, AnyCase] | None = None
    """A family of graphs from `netsim list`, such as "ring"."""
    agents: Count | None = None
    """How many agents, at most 1,000,000. Without `kind` it is only checked."""


if TYPE_CHECKING:
    _KindWithKeys = _Kind
else:
    _KindWithKeys = create_model("_KindWithKeys", __base__=_Kind, **kinds_keys())


class TopologySettings(_KindWithKeys):
    """Who talks to whom. Give one of `kind`, `file`, `edges`, `graph` and `matrix`."""

    spectral_gap: Annotated[float, Field(gt=0, le=1)] | None = None
    """Draw a graph whose 1 - lambda2 is within 2% of this, instead of giving `p` or `radius`."""
    directed: bool | None = None
    """Links go one way. Default false, unless a GraphML file, GML file or networkx graph says so."""
    file: File | None = None
    """An edge list, an adjacency matrix, or a GraphML or GML file."""
    file_format: Annotated[Literal["edges", "adjacency", "graphml", "gml"], AnyCase] | None = None
    """What `file` holds. Default: told from its name and shape."""
    edges: list[Pair] | None = None
    """The edges as pairs of node numbers, such as [[0, 1], [1, 2]]."""
    graph: Annotated[Any, WithJsonSchema({"not": {}})] = None
    """From Python, a networkx graph."""
    matrix: Annotated[Any, WithJsonSchema({"type": "string"})] = None
    """The mixing matrix W itself: a text, .npy or .npz file, or from Python a NumPy or SciPy array."""
    largest_component: bool | None = None
    """Keep the largest connected part of a graph that has several, rather than refuse it."""
    weights: Annotated[Literal["laplacian", "metropolis", "lazy-metropolis"], AnyCase] | None = None
    """The rule that gives W. Default laplacian: I - Lap/lambda_max(Lap)."""

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str | None) -> str | None:
        if kind is not None and kind not in KINDS:
            raise ValueError(f"there is no kind of graph {kind!r}. {suggest(kind, KINDS)}")
        return kind

    @field_validator("graph")
    @classmethod
    def _networkx_graph(cls, graph: Any) -> Any:
        if graph is not None:
            import networkx

            if not isinstance(graph, networkx.Graph):
                raise ValueError("this takes a networkx graph. Otherwise use `kind`, `file` or `edges`")
        return graph

    @field_validator("matrix")
    @classmethod
    def _matrix_or_its_file(cls, matrix: Any, info: ValidationInfo) -> Any:
        if isinstance(matrix, str | Path):
            return TypeAdapter(File).validate_python(matrix, context=info.context)
        return matrix

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        given = {key for key, value in self if value is not None}
        sources = [key for key in _SOURCES if key in given]
        if not sources:
            raise ValueError('give a `kind` such as "ring" with `agents`, or a `file`, `edges` or `matrix`')
        if len(sources) > 1:
            raise ValueError(f"`{sources[0]}` and `{sources[1]}` both give the graph. Keep one")
        allowed = {"agents", *_SOURCES[sources[0]]}
        if self.kind:
            family = FAMILIES[self.kind]
            allowed |= family.keys
            if self.agents is None:
                raise ValueError(f"kind = {self.kind!r} needs `agents`, such as agents = 16")
            if {"spectral_gap", family.dial} <= given:
                raise ValueError(f"give either `{family.dial}` or `spectral_gap`")
        # Saying that a graph is undirected is never wrong.
        if stray := given - allowed - {*sources} - (set() if self.directed else {"directed"}):
            source = f"kind = {self.kind!r}" if self.kind else f"`{sources[0]}`"
            raise ValueError(
                f"`{min(stray)}` does not apply to {source}, which takes {', '.join(sorted(allowed))}. "
                "Remove it"
            )
        return self

    def stored(self, folder: Path) -> dict[str, Any]:
        """This table for `folder`/scenario.toml. A graph or matrix held in memory is written beside it."""
        table = self.model_dump(mode="json", exclude_none=True, exclude={"graph", "matrix"})
        if self.graph is not None:
            from netsim.topology.attributed import write_graphml

            table["file"] = "topology.graphml"
            write_graphml(self.graph, self.directed, folder / table["file"])
        elif isinstance(self.matrix, str):
            table["matrix"] = self.matrix
        elif self.matrix is not None:
            from netsim.topology.matrices import write_matrix

            table["matrix"] = "mixing.npz"
            write_matrix(self.matrix, folder / table["matrix"])
        return table
