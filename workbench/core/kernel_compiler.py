"""numba's compiler, without the work that our kernels do not need. Importing this loads numba."""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        kind = _HelperLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The wrapper that unpacks Python's arguments is long, and gains nothing by optimising."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.is_declaration:
                continue
            if module.name == "wrapper":
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
            else:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _HelperLibrary(_KernelLibrary):
    """A helper is inlined, so it is optimised and turned into machine code with each kernel."""

    # numba would store an address in the helper's own machine code, and there is none.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
