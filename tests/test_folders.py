import os

import pytest
from pictures_on_disk import put

from diffusion_lib.data import folder as folders
from diffusion_lib.data import read_folder, write_shapes


@pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")
def test_links_are_followed_once(tmp_path):
    put(tmp_path / "elsewhere/a.png")
    (data := tmp_path / "data").mkdir()
    (data / "cat").symlink_to(tmp_path / "elsewhere")
    (data / "loop").symlink_to(data)
    (data / "gone.png").symlink_to(tmp_path / "gone")
    pictures = read_folder(data)
    assert pictures.classes == ("cat",) and {p.name for p in pictures.skipped} == {
        "loop",
        "gone.png",
    }


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_CLASSES"])
def test_a_folder_past_a_limit_is_refused_before_any_picture_is_read(limit, tmp_path, monkeypatch):
    write_shapes(tmp_path, 3)
    monkeypatch.setattr(folders, limit, 2)
    monkeypatch.setattr(folders, "attempt", lambda *_: pytest.fail("read a picture"))
    with pytest.raises(ValueError, match="more than 2 .*the limit"):
        read_folder(tmp_path)
