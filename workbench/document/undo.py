"""One history for corrections and parameter changes."""

from collections.abc import Hashable, Sequence

from workbench.clustering.algorithm import Algorithm
from workbench.document.state import State


class UndoHistory:
    def __init__(self, states: Sequence[State], is_saved: bool = True) -> None:
        self._states, self._index = list(states), len(states) - 1
        self._saved = set(states) if is_saved else set()
        self._gesture: Hashable = None

    @property
    def current(self) -> State:
        return self._states[self._index]

    @property
    def to_undo(self) -> State | None:
        return self.current if self._index > 0 else None

    @property
    def to_redo(self) -> State | None:
        return self._states[self._index + 1] if self._index + 1 < len(self._states) else None

    @property
    def steps_to_corrections(self) -> int:
        """What to `move` by to reach the latest corrected state; 0 if there is none."""
        places = range(self._index, -1, -1)
        return next(
            (place - self._index for place in places if self._states[place].is_corrected), 0
        )

    @property
    def unsaved(self) -> State | None:
        """The latest corrections, if no project has them, even if a new run has displaced them."""
        latest = self._states[self._index + self.steps_to_corrections]
        return latest if latest.is_corrected and latest not in self._saved else None

    def had_stages_with(self, kind: type[Algorithm]) -> bool:
        """If so, that algorithm's settings may be those of a preset for this kind of scan."""
        recipes = (state.recipe for state in self._states)
        return any(each.stages and isinstance(each.algorithm, kind) for each in recipes)

    def push(self, state: State, gesture: Hashable = None) -> None:
        """States that come with the same gesture, such as one drag, make one step."""
        is_same_step = gesture is not None and gesture == self._gesture
        self._index += not is_same_step
        self._states[self._index :] = [state]
        self._gesture = gesture

    def retract(self, gesture: Hashable) -> None:
        """Forget the latest step, if this gesture made it."""
        if gesture == self._gesture:
            del self._states[self._index :]
            self.move(-1)

    def move(self, steps: int) -> None:
        self._index, self._gesture = self._index + steps, None

    def mark_saved(self, state: State) -> None:
        self._saved.add(state)

    def forget_saves(self) -> None:
        """For when the project that held them has been written over."""
        self._saved.clear()
