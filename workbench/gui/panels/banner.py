"""One line across the top of the view, for a failure or a message."""

from functools import partial

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from workbench.gui.actions import action
from workbench.gui.widgets.basics import button_for, label, restyle, styled

_MESSAGE_MS = 6000


class Banner(QFrame):
    covers = Signal(int)
    """Its height, or 0 once it is hidden."""

    def __init__(self) -> None:
        super().__init__()
        styled(self, "banner")
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.remedies: tuple[QAction, ...] = ()
        self.buttons = QPushButton(), QPushButton()
        self._timer = QTimer(self, singleShot=True, interval=_MESSAGE_MS)
        self._timer.timeout.connect(self.hide)
        row = QHBoxLayout(self)
        row.setContentsMargins(14, 4, 6, 4)
        row.addWidget(self.message, 1)
        for place, button in enumerate(self.buttons):
            button.clicked.connect(partial(self._apply_remedy, place))
            row.addWidget(button)
        row.addWidget(button_for(action(self, "Dismiss", self.hide, icon="close")))
        self.hide()

    def show_failure(self, problem: str | Exception, *remedies: QAction) -> None:
        """It stays until it is dismissed or outdated."""
        text = str(problem)
        self._show(
            text[0].upper() + text[1:] if text.startswith(("no ", "the")) else text, remedies, True
        )

    def show_message(self, text: str, *remedies: QAction) -> None:
        """It goes away by itself, unless it offers something."""
        self._show(text, remedies, False)
        if not remedies:
            self._timer.start()

    @property
    def shows_failure(self) -> bool:
        return not self.isHidden() and bool(self.property("failure"))

    @property
    def is_lasting(self) -> bool:
        """Whether it shows a failure or an offer, which do not go away by themselves."""
        return not self.isHidden() and not self._timer.isActive()

    def offers(self, remedy: QAction) -> bool:
        return not self.isHidden() and remedy in self.remedies

    def outdate(self) -> None:
        if self.is_lasting:
            self.hide()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.Resize):
            self.covers.emit(self.height() if self.isVisible() else 0)
        return super().event(event)

    def _show(self, text: str, remedies: tuple[QAction, ...], is_failure: bool) -> None:
        self._timer.stop()
        self.remedies = remedies
        self.message.setText(text)
        for place, button in enumerate(self.buttons):
            button.setVisible(place < len(remedies))
            button.setText(remedies[place].text() if place < len(remedies) else "")
        restyle(self, "failure", is_failure)
        self.show()

    def _apply_remedy(self, place: int) -> None:
        self.hide()
        self.remedies[place].trigger()
