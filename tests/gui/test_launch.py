import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the settings are those of X11")
@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"DISPLAY": ""}, "there is no display"),
        ({"QT_QPA_PLATFORM": "offscreen"}, "it needs OpenGL 3.3"),
        ({"QT_XCB_GL_INTEGRATION": "none"}, "it needs OpenGL 3.3"),
        ({"MESA_GL_VERSION_OVERRIDE": "2.1", "LIBGL_ALWAYS_SOFTWARE": "1"}, "it needs OpenGL 3.3"),
    ],
)
def test_without_a_window_one_line_names_the_command_that_works(environment, cause):
    inherited = {name: value for name, value in os.environ.items() if name != "WAYLAND_DISPLAY"}
    command = [sys.executable, "-m", "workbench"]
    ended = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    assert cause in line
    assert line.endswith("workbench cluster dbscan FILE -o OUT.ply")
