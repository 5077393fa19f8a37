import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_has_every_source_file_and_nothing_else(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        path.relative_to(package.parent).as_posix()
        for package in (ROOT / "core/tf_memory", ROOT / "tf_memory_console")
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
