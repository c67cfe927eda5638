"""OpenGL itself: the context, thin wrappers of its objects, and the time budget for drawing.

The wrappers need the view's context to be current.
"""

import ctypes
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, Literal

import numpy as np
from OpenGL import GL
from OpenGL.GL.shaders import compileProgram, compileShader
from PySide6.QtCore import QCoreApplication, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext, QSurfaceFormat

from workbench.core.arrays import AnyArray
from workbench.core.resources import RESOURCES

_VERSION = (3, 3)
_SHADERS = RESOURCES / "shaders"
_STAGES = {".vert": GL.GL_VERTEX_SHADER, ".frag": GL.GL_FRAGMENT_SHADER}
_TABLE_WIDTH = 8192
"""common.glsl has the same value."""
_TRANSFERS = {
    GL.GL_RGBA8: (GL.GL_RGBA, GL.GL_UNSIGNED_BYTE),
    GL.GL_R32UI: (GL.GL_RED_INTEGER, GL.GL_UNSIGNED_INT),
    GL.GL_RG32UI: (GL.GL_RG_INTEGER, GL.GL_UNSIGNED_INT),
    GL.GL_DEPTH_COMPONENT32F: (GL.GL_DEPTH_COMPONENT, GL.GL_FLOAT),
}
_SMALLEST_BATCH = 1024


def request_opengl() -> None:
    """Ask for the OpenGL version that the view needs. Call this before the application exists."""
    surface = QSurfaceFormat()
    surface.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
    surface.setVersion(*_VERSION)
    surface.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    # The view has its own depth buffer, and clearing these at every frame would waste time.
    surface.setDepthBufferSize(0)
    surface.setStencilBufferSize(0)
    QSurfaceFormat.setDefaultFormat(surface)
    # Sharing also keeps a view's context alive when the view moves to another window.
    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_ShareOpenGLContexts)


def opengl_problem() -> str | None:
    """Why the view cannot draw, in a few words, or None. Call it once the application exists."""
    platform = QGuiApplication.platformName()
    if platform in ("offscreen", "minimal"):
        return f"Qt's {platform} platform draws nothing"
    context = QOpenGLContext()
    if not context.create():
        return "no OpenGL driver was found"
    found = context.format().majorVersion(), context.format().minorVersion()
    if context.isOpenGLES() or found < _VERSION:
        kind = "OpenGL ES" if context.isOpenGLES() else "OpenGL"
        return f"the graphics driver offers only {kind} {found[0]}.{found[1]}"
    return None


def is_software() -> bool:
    """Whether the current context draws on the processor, with its buffers in main memory."""
    name = GL.glGetString(GL.GL_RENDERER).lower()
    return any(word in name for word in (b"llvmpipe", b"soft", b"swiftshader", b"basic render"))


def run_in_temporary_context(action: Callable[[], None]) -> None:
    """Call `action` soon, between two paints, in a context that has the shared objects."""

    def run() -> None:
        surface, context = QOffscreenSurface(), QOpenGLContext()
        surface.create()
        context.setShareContext(QOpenGLContext.globalShareContext())
        if context.create() and context.makeCurrent(surface):
            action()
            context.doneCurrent()

    if application := QCoreApplication.instance():
        QTimer.singleShot(0, application, run)


class Texture:
    """A 2D texture that shaders read with `texelFetch`."""

    def __init__(self, storage: int, size: tuple[int, int]) -> None:
        self.size = size
        self.transfer = _TRANSFERS[storage]
        self.name = GL.glGenTextures(1)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self.name)
        for setting in (GL.GL_TEXTURE_MIN_FILTER, GL.GL_TEXTURE_MAG_FILTER):
            GL.glTexParameteri(GL.GL_TEXTURE_2D, setting, GL.GL_NEAREST)
        GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, storage, *size, 0, *self.transfer, None)

    def write(self, texels: AnyArray) -> None:
        """Fill the texture line by line from its start. The last line may be shorter."""
        width = self.size[0]
        lines, rest = divmod(len(texels), width)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self.name)
        GL.glTexSubImage2D(GL.GL_TEXTURE_2D, 0, 0, 0, width, lines, *self.transfer, texels)
        if rest:
            last_line = texels[lines * width :]
            GL.glTexSubImage2D(GL.GL_TEXTURE_2D, 0, 0, lines, rest, 1, *self.transfer, last_line)

    def release(self) -> None:
        GL.glDeleteTextures([self.name])


class Framebuffer:
    """An off-screen image to draw into, with a depth buffer if asked."""

    def __init__(self, storage: int, size: tuple[int, int], with_depth: bool = False) -> None:
        self.size = size
        self.textures = [Texture(storage, size)]
        if with_depth:
            self.textures.append(Texture(GL.GL_DEPTH_COMPONENT32F, size))
        self._name = GL.glGenFramebuffers(1)
        self.bind()
        slots = (GL.GL_COLOR_ATTACHMENT0, GL.GL_DEPTH_ATTACHMENT)
        for slot, texture in zip(slots, self.textures, strict=False):
            GL.glFramebufferTexture2D(GL.GL_FRAMEBUFFER, slot, GL.GL_TEXTURE_2D, texture.name, 0)

    def bind(self) -> None:
        bind_target(self._name, self.size)

    def clear(self) -> None:
        """Bind it, and set the image to zero and the depth to the far plane."""
        self.bind()
        if self.textures[0].transfer[1] == GL.GL_UNSIGNED_INT:
            GL.glClearBufferuiv(GL.GL_COLOR, 0, np.zeros(4, np.uint32))
        else:
            GL.glClearBufferfv(GL.GL_COLOR, 0, np.zeros(4, np.float32))
        GL.glClear(GL.GL_DEPTH_BUFFER_BIT)

    def read(self, columns: range, lines: range) -> AnyArray:
        """The first channel of an integer image. Lines count from the bottom."""
        channels, kind = self.textures[0].transfer
        # All channels are read, since drivers are slow to extract one.
        depth = 2 if channels == GL.GL_RG_INTEGER else 1
        values = np.empty((len(lines), len(columns), depth), np.uint32)
        self.bind()
        box = columns.start, lines.start, len(columns), len(lines)
        GL.glReadPixels(*box, channels, kind, values)
        return values[..., 0]

    def release(self) -> None:
        GL.glDeleteFramebuffers(1, [self._name])
        for texture in self.textures:
            texture.release()


class VertexBuffer:
    """Vertices on the graphics card. Field i is the shader's input at location i."""

    def __init__(self, records: AnyArray) -> None:
        self.count = len(records)
        self._array, self._buffer = GL.glGenVertexArrays(1), GL.glGenBuffers(1)
        GL.glBindVertexArray(self._array)
        GL.glBindBuffer(GL.GL_ARRAY_BUFFER, self._buffer)
        GL.glBufferData(GL.GL_ARRAY_BUFFER, records.view(np.uint8), GL.GL_STATIC_DRAW)
        for location, (kind, offset, *_) in enumerate((records.dtype.fields or {}).values()):
            width = kind.itemsize // kind.base.itemsize
            layout = records.itemsize, ctypes.c_void_p(offset)
            GL.glEnableVertexAttribArray(location)
            if kind.base == np.uint32:
                GL.glVertexAttribIPointer(location, width, GL.GL_UNSIGNED_INT, *layout)
            elif kind.base == np.uint8:
                GL.glVertexAttribPointer(location, width, GL.GL_UNSIGNED_BYTE, True, *layout)
            else:
                GL.glVertexAttribPointer(location, width, GL.GL_FLOAT, False, *layout)

    def draw(self, primitive: int, start: int, stop: int) -> None:
        GL.glBindVertexArray(self._array)
        GL.glDrawArrays(primitive, start, stop - start)

    def release(self) -> None:
        GL.glDeleteVertexArrays(1, [self._array])
        GL.glDeleteBuffers(1, [self._buffer])


class CompilerBusyError(Exception):
    """A shader is not ready, so drawing must continue in a later time slice."""


class Shaders:
    """Compiles programs as they are needed, one step in each time slice.

    A software renderer takes tens of milliseconds to compile each, and as long again to turn it
    into machine code at its first use. Doing all of that at once would freeze the window.
    """

    def __init__(self) -> None:
        self._programs: dict[str, int] = {}
        self._used: set[str] = set()
        self._has_compiled = False
        self._no_vertices = GL.glGenVertexArrays(1)

    def begin_time_slice(self) -> None:
        self._has_compiled = False

    def use(self, name: str, **uniforms: Texture | AnyArray | Sequence[float] | float) -> None:
        """Draw with NAME.frag, and NAME.vert or else the vertex shader that covers the screen."""
        if name not in self._used:
            if self._has_compiled:
                raise CompilerBusyError
            self._has_compiled = True
            if name not in self._programs:
                self._programs[name] = _compile(name)
                raise CompilerBusyError
            self._used.add(name)
        program = self._programs[name]
        GL.glUseProgram(program)
        # Unit 0 is left for making and filling textures.
        for unit, (key, value) in enumerate(uniforms.items(), start=1):
            _set_uniform(GL.glGetUniformLocation(program, key), value, unit)

    def cover_screen(self) -> None:
        """Run the fragment shader in use once for every pixel."""
        GL.glBindVertexArray(self._no_vertices)
        GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)

    def release(self) -> None:
        GL.glDeleteVertexArrays(1, [self._no_vertices])
        for program in self._programs.values():
            GL.glDeleteProgram(program)


def _compile(name: str) -> int:
    vertex = _SHADERS / f"{name}.vert"
    paths = vertex if vertex.exists() else _SHADERS / "screen.vert", _SHADERS / f"{name}.frag"
    common = (_SHADERS / "common.glsl").read_text("utf-8")
    stages = [
        compileShader(common + path.read_text("utf-8"), _STAGES[path.suffix]) for path in paths
    ]
    return int(compileProgram(*stages, validate=False))


def lookup_table(storage: int, length: int) -> Texture:
    """A texture that shaders index with `in_table`."""
    # The height is never a power of two, or Mesa would compile the shader again.
    return Texture(storage, (_TABLE_WIDTH, (length // _TABLE_WIDTH + 2) | 1))


def bind_resized(
    old: Framebuffer | None, storage: int, size: tuple[int, int], with_depth: bool = False
) -> Framebuffer:
    """Bind and return `old` if it has this size. Otherwise replace it with a new framebuffer."""
    if old is not None and old.size == size:
        old.bind()
        return old
    if old is not None:
        old.release()
    return Framebuffer(storage, size, with_depth)


def bind_target(framebuffer: int, size: tuple[int, int]) -> None:
    GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, framebuffer)
    GL.glViewport(0, 0, *size)


def fill(color: tuple[float, ...]) -> None:
    GL.glClearColor(*color[:3], 1.0)
    GL.glClear(GL.GL_COLOR_BUFFER_BIT)


def set_state(depth_test: bool = False, blend: Literal["over", "under"] | None = None) -> None:
    """Blending expects premultiplied alpha."""
    (GL.glEnable if depth_test else GL.glDisable)(GL.GL_DEPTH_TEST)
    (GL.glEnable if blend else GL.glDisable)(GL.GL_BLEND)
    if blend == "under":
        GL.glBlendFunc(GL.GL_ONE_MINUS_DST_ALPHA, GL.GL_ONE)
    else:
        GL.glBlendFunc(GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
    GL.glEnable(GL.GL_PROGRAM_POINT_SIZE)


def _set_uniform(location: int, value: Any, texture_unit: int) -> None:
    if isinstance(value, Texture):
        GL.glActiveTexture(GL.GL_TEXTURE0 + texture_unit)
        GL.glBindTexture(GL.GL_TEXTURE_2D, value.name)
        GL.glUniform1i(location, texture_unit)
        GL.glActiveTexture(GL.GL_TEXTURE0)
    elif np.ndim(value) == 2:
        GL.glUniformMatrix4fv(location, 1, True, value.astype(np.float32))
    else:
        parts = np.atleast_1d(value).tolist()
        getattr(GL, f"glUniform{len(parts)}f")(location, *parts)


class FrameBudget:
    """Limits the time spent drawing, so that the window stays responsive.

    It measures the drawing speed, which varies a thousandfold between machines and views.
    """

    def __init__(self, seconds: float, first_batch: int) -> None:
        self._seconds = seconds
        self._first_batch = first_batch
        self.capacity = first_batch
        """How many primitives fit in one time slice, at the recent speed."""

    def draw(self, draw_batch: Callable[[int, int], None], start: int, stop: int) -> int:
        """Call `draw_batch(first, last)` until `stop` or the time is up, and return the end.

        Batches start small and grow, so that a view which has become slow is noticed in time.
        """
        began = perf_counter()
        done = start
        size = min(self._first_batch, self.capacity)
        while done < stop and size >= _SMALLEST_BATCH:
            end = min(done + size, stop)
            draw_batch(done, end)
            GL.glFinish()
            done, elapsed = end, perf_counter() - began
            rate = (done - start) / elapsed
            # Some overrun is allowed, so that work which was planned to fill the time finishes.
            size = min(4 * size, int(rate * (1.3 * self._seconds - elapsed)))
        if done - start >= min(self._first_batch, self.capacity):
            smoothed = (self.capacity + rate * self._seconds) / 2
            self.capacity = max(int(smoothed), _SMALLEST_BATCH)
        return done
