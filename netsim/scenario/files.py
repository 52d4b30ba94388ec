"""Finding scenario and sweep files."""

from importlib import resources
from os.path import expanduser
from pathlib import Path

from netsim.errors import ScenarioError, suggest


def bundled(sweeps: bool = False) -> dict[str, Path]:
    """The scenarios, or the sweeps, that come with netsim, by name."""
    files = Path(str(resources.files("netsim_scenarios"))).rglob("*.toml")
    return dict(sorted((short_name(f), f) for f in files if f.name.endswith(".sweep.toml") == sweeps))


def short_name(path: Path) -> str:
    return path.name.removesuffix(".toml").removesuffix(".sweep")


def locate(source: str | Path, sweeps: bool = False) -> Path:
    """The file that a path, a run's folder or a bundled name stands for."""
    path = Path(expanduser(source))
    kind = "sweep" if sweeps else "scenario"
    try:
        if path.exists() and not path.is_dir():
            return path
        for name, file in (known := bundled(sweeps)).items():
            if str(source).lower() in (name, file.name, f"{file.parent.name}/{name}"):
                return file
        for file in (path / f"{kind}.toml", Path(f"{path}.toml")):
            if file.is_file():
                return file
        if path.is_dir():
            raise ScenarioError(f"{source} is a folder with no {kind}.toml in it. Name the {kind} file.")
    except OSError as error:
        raise ScenarioError(f"{source}: cannot be read: {error}.") from None
    if not sweeps and str(source) in bundled(sweeps=True):
        raise ScenarioError(f"{source} is a sweep. Run it with `netsim sweep {source}`.")
    if path.suffix == ".toml" or len(path.parts) > 1:
        raise ScenarioError(f"{source}: there is no such file. `netsim list` shows the bundled {kind}s.")
    raise ScenarioError(f"{source}: there is no such file or bundled {kind}. {suggest(str(source), known)}")
