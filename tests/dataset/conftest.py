import pytest


@pytest.fixture
def save(tmp_path):
    """Writes lines, text or bytes to a file, and returns its path."""

    def write(content, name="bars.csv"):
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
