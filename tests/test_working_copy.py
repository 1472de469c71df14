import json
import subprocess
import sys

import pytest
from jupyterlab_server.settings_utils import get_settings

from diffusion_lib import working_copy
from diffusion_lib.working_copy import FIRST, LESSONS


@pytest.fixture(autouse=True)
def own_homes(tmp_path, monkeypatch):
    for kind in "DATA", "CONFIG":
        monkeypatch.setenv(f"JUPYTER_{kind}_DIR", str(tmp_path / kind))


def appear_while_signing(path, monkeypatch):
    """Another program makes this file after the look for a free name, and before the write."""
    sign = working_copy.trusted
    monkeypatch.setattr(working_copy, "trusted", lambda x: (path.write_text("mine"), sign(x))[1])


def test_a_file_that_appears_during_the_copy_is_kept(tmp_path, monkeypatch):
    appear_while_signing(tmp_path / FIRST, monkeypatch)
    monkeypatch.setattr(working_copy, "lessons", lambda: [LESSONS / FIRST])
    assert working_copy.make_working_copy(tmp_path) == []
    assert (tmp_path / FIRST).read_text() == "mine"


def test_a_file_that_appears_during_a_fresh_copy_is_kept(tmp_path, monkeypatch):
    appear_while_signing(tmp_path / "00_start_here-1.ipynb", monkeypatch)
    assert working_copy.fresh_copy(LESSONS / FIRST, tmp_path).name == "00_start_here-2.ipynb"
    assert (tmp_path / "00_start_here-1.ipynb").read_text() == "mine"


def test_start_does_not_wait_for_torch(tmp_path):
    program = "import sys; from diffusion_lib.cli import main; main(sys.argv[1:]); "
    program += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "start", tmp_path, "--copy-only"], check=True)
    assert (tmp_path / FIRST).exists()


@pytest.mark.parametrize(
    ("theirs", "seconds"),
    [
        (None, 5),
        ("lab/settings/overrides.json", 77),
        ("lab/settings/overrides.d/site.json", 77),
        ("CONFIG/labconfig/default_setting_overrides.json", 77),
    ],
)
def test_autosave_is_quick_unless_someone_has_said_otherwise(
    theirs, seconds, tmp_path, monkeypatch
):
    (plugin,) = working_copy.AUTOSAVE
    if theirs:
        (tmp_path / theirs).parent.mkdir(parents=True)
        (tmp_path / theirs).write_text(json.dumps({plugin: {"autosaveInterval": 77}}))
    schemas = f"{sys.prefix}/share/jupyter/lab/schemas"
    monkeypatch.setenv("JUPYTERLAB_DIR", str(tmp_path / "lab"))
    (defaults := tmp_path / "defaults").mkdir()
    working_copy.write_default_settings(defaults)
    found, _ = get_settings(str(defaults), schemas, str(tmp_path / "user"), plugin)
    assert found["schema"]["properties"]["autosaveInterval"]["default"] == seconds
