"""Tells one drag from the next."""

from PySide6.QtCore import QEvent, QObject


class Gestures(QObject):
    """Install it on a window's handle, through which all its mouse events pass."""

    current: object = None
    """A token that stays the same from a press to its release, and is None between them."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            self.current = object()
        # A menu or a dialog that a press opens takes the release, so a key also ends a gesture.
        elif event.type() in (
            QEvent.Type.MouseButtonRelease,
            QEvent.Type.KeyPress,
            QEvent.Type.FocusOut,
        ):
            self.current = None
        return False
