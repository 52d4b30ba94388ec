import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from netsim.cluster.commands import app
from netsim.cluster.key_swap import swap_keys
from netsim.cluster.keys import read_key, write_keys
from netsim.errors import ScenarioError


@pytest.fixture
def keys(tmp_path):
    write_keys(tmp_path / "keys", 2)
    return tmp_path / "keys"


def test_each_file_is_private_and_holds_no_other_members_secret(keys):
    files = sorted(keys.iterdir())
    assert [file.name for file in files] == ["coordinator.key", "worker-0.key", "worker-1.key"]
    assert keys.stat().st_mode & 0o777 == 0o700
    for file in files:
        assert file.stat().st_mode & 0o777 == 0o600
        secret = read_key(file, coordinator=file is files[0]).secret
        assert [other for other in files if secret in other.read_text()] == [file]


def test_keys_are_never_overwritten(keys):
    before = (keys / "worker-0.key").read_text()
    with pytest.raises(ScenarioError, match="already holds"):
        write_keys(keys, 2)
    assert (keys / "worker-0.key").read_text() == before


def test_a_key_that_went_through_windows_still_works(keys):
    key = read_key(file := keys / "worker-1.key", coordinator=False)
    file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    assert read_key(file, coordinator=False) == key


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"member": 1}, "damaged"),
        ({"secret": "x"}, "damaged"),
        ({"secret": "#" * 40}, "damaged"),
        ({"secret": "~" * 40}, "damaged"),
        ({"public": 3}, "damaged"),
    ],
)
def test_a_damaged_key_is_refused(keys, change, message):
    file = keys / "worker-0.key"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ScenarioError, match=message):
        read_key(file, coordinator=False)


def test_a_path_may_start_with_a_tilde_that_names_no_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["keys", "~no-such-user", "--workers", "1"]).exit_code == 0
    result = CliRunner().invoke(app, ["coordinator", "quickstart", "--key", "~no-such-user/worker-0.key"])
    assert result.exit_code == 2
    assert "is the key of worker-0" in result.output


def test_the_wrong_file_is_named(keys):
    with pytest.raises(ScenarioError, match=r"key of worker-0\. Give coordinator\.key"):
        read_key(keys / "worker-0.key", coordinator=True)
    with pytest.raises(ScenarioError, match="cannot be read"):
        read_key(keys, coordinator=True)


def folders_in(home):
    folders = [home / name for name in ("worker-0", "worker-1", "coordinator")]
    for folder in folders:
        folder.mkdir(parents=True)
    return folders


def swapped(folders):
    with ThreadPoolExecutor(len(folders)) as pool:
        return list(pool.map(lambda folder: swap_keys(folder, folder.name == "coordinator", 60), folders))


def test_swapped_keys_are_new_for_each_run_and_outlast_a_restart(tmp_path):
    keys = swapped(folders := folders_in(tmp_path / "first"))
    assert [key.member for key in keys] == [0, 1, -1]
    assert keys[0].public == keys[1].public == keys[2].public
    for key, folder in zip(keys, folders):
        assert [file for file in tmp_path.glob("*/*/*") if key.secret in file.read_text()] == [
            folder / "secret"
        ]
        assert (folder / "secret").stat().st_mode & 0o777 == 0o600
    assert swap_keys(folders[1], False, 0) == keys[1]
    assert not set(swapped(folders_in(tmp_path / "second"))[0].public) & set(keys[0].public)


def test_a_swap_names_who_is_missing_and_takes_no_earlier_runs_list(tmp_path):
    folders = folders_in(tmp_path)
    (folders[2] / "members").write_text("an earlier run's")
    with pytest.raises(TimeoutError, match="no keys came from the coordinator"):
        swap_keys(folders[0], False, 0)
    with pytest.raises(TimeoutError, match=r"no keys came from worker-1\."):
        swap_keys(folders[2], True, 0)
    (folders[1] / "public").write_text("not a key")
    with pytest.raises(ScenarioError, match="damaged"):
        swap_keys(folders[2], True, 0)
    with pytest.raises(ScenarioError, match=r"is a folder\. Give worker-N\.key"):
        swap_keys(tmp_path, False, 0)
