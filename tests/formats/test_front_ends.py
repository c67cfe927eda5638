"""What the command line and the window show of a reading."""

import json
from argparse import Namespace

from PySide6.QtCore import Qt

from workbench.cli import commands
from workbench.formats import ReadOptions
from workbench.gui.dialogs.reading import ReadDialog


def test_info_calls_text_text(tmp_path, capsys):
    path = tmp_path / "a.csv"
    path.write_text("x,y,code,note\n" + "1.5,2.5,a,b\n" * 50 + "1.5,2.5,a," + "long" * 99)
    commands.info(Namespace(files=[path], json=False))
    assert "code (text), note (text)" in capsys.readouterr().out
    commands.info(Namespace(files=[path], json=True))
    assert json.loads(capsys.readouterr().out)["attributes"] == {"code": "<U1", "note": "T"}


def test_the_reading_options_say_why_they_refuse_a_value(qtbot):
    dialog = ReadDialog(None, "a.csv", ReadOptions(), None)
    qtbot.addWidget(dialog)
    dialog.show()
    box = dialog.form.controls["sensor"].box
    qtbot.keyClicks(box, "here")
    qtbot.keyClick(box, Qt.Key.Key_Return)
    assert dialog.isVisible()
    assert "should be one position" in dialog.problem.text()
    dialog.form.change(sensor="there")
    dialog.form.change(sensor="1,2,3")
    dialog.accept()
    assert not dialog.isVisible()
