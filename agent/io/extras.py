"""How to install an optional part."""

# pyproject.toml's extras. No index has isv-agent, so a message names their packages instead. That works
# however isv-agent itself was installed, and leaves it as it is.
EXTRAS = {
    "onnx": ("onnx>=1.17", "onnxscript>=0.6"),
    "gym": ("gymnasium>=1.0",),
    "ray": ("ray>=2.61",),
}


def install_command(extra: str) -> str:
    """Double quotes, because Windows' shells know no others."""
    return " ".join(["pip install", *(f'"{package}"' for package in EXTRAS[extra])])
