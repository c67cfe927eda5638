"""Makes the actions that menus and buttons share."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence

from workbench.gui.theme import icon


def action(
    parent: QObject,
    text: str,
    tip: str,
    respond: Callable[[], object],
    keys: str = "",
    icon_name: str = "",
) -> QAction:
    """The tooltip ends with the shortcut."""
    made = QAction(text, parent)
    made.setShortcut(QKeySequence(keys))
    shown_keys = made.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip(f"{tip} ({shown_keys})" if keys else tip)
    if icon_name:
        made.setIcon(icon(icon_name))
    made.triggered.connect(lambda: respond())
    return made
