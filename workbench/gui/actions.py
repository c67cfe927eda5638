"""Makes the actions that menus and buttons share."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence

from workbench.gui import theme


def action(
    parent: QObject,
    text: str,
    respond: Callable[[], object] | None,
    keys: str = "",
    icon: str = "",
    tip: str = "",
) -> QAction:
    """The tooltip, which is the text unless another is given, ends with the shortcut."""
    made = QAction(text, parent)
    made.setShortcut(QKeySequence(keys))
    shown_keys = made.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip((tip or made.iconText()) + (f" ({shown_keys})" if keys else ""))
    if icon:
        made.setIcon(theme.icon(icon))
    if respond:
        made.triggered.connect(lambda: respond())
    return made


def toggle(
    parent: QObject,
    text: str,
    respond: Callable[[bool], object] | None,
    keys: str = "",
    icon: str = "",
    tip: str = "",
) -> QAction:
    made = action(parent, text, None, keys, icon, tip)
    made.setCheckable(True)
    made.setIconVisibleInMenu(False)
    if respond:
        made.toggled.connect(respond)
    return made
