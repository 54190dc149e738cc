"""A numba compiler that optimises each function, and makes machine code of it, only once.

numba does both for every function together with all that it calls, so a deep tree of calls is compiled many
times over. Here that is left to the function at the top, which Python calls.
"""

import gc
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_PYTHON_WRAPPER, _ENVIRONMENT = "_ZN7cpython", "_ZN08NumbaEnv"  # how numba's names for these begin


class _Library(JITCodeLibrary):
    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if function.name.startswith(_PYTHON_WRAPPER):  # it is long, and only hands the arguments over
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        code = self._final_module
        defined = [function for function in code.functions if not function.is_declaration]
        if any(function.name.startswith(_PYTHON_WRAPPER) for function in defined):
            return super()._optimize_final_module()
        for function in defined:
            if function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr  # several callees may bring the same one
        # Callers link the code. All that is loaded is the variables which numba sets for any function.
        names = [one.name for one in code.global_variables if one.name.startswith(_ENVIRONMENT)]
        variables = "".join(f'\n@"{name}" = common global i8* null' for name in names)
        self._shared_module = code
        self._final_module = llvm.parse_assembly(f"{self.create_ir_module(self.name)}{variables}")
        return None


class LinkingCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        """numba's own implementations, such as that of `max`, are compiled meanwhile and gain as well."""
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _Library
        collects = gc.isenabled()
        gc.disable()  # it would go through the compiler's many objects again and again
        try:
            return super().compile_extra(func)
        finally:
            codegen._library_class = usual
            if collects:
                gc.enable()

    # Python keeps its frames in chunks of 16 KB, and maps a new one for each call that does not fit. Where
    # numba's recursion straddled two, that took a quarter of its time. A large frame begins a large chunk.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=40_000)
