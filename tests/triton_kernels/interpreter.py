"""Triton's interpreter, several times quicker."""

from dataclasses import replace


def quicken_interpreter():
    """It redirects `triton.language` to numpy at each call of a device function. Once a launch is enough."""
    from triton.runtime import interpreter

    if not hasattr(interpreter, "_patch_lang"):
        return
    builder = interpreter.interpreter_builder  # it looks for overflow, but reports none outside debugging
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)
    patch, launch, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def patch_once(function):
        own = function.__module__.startswith("agent.") or function.__module__  # ours all see the same modules
        if own not in patched:
            patched.add(own)
            return patch(function)

    def launch_afresh(*args, **kwargs):
        patched.clear()
        return launch(*args, **kwargs)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh
