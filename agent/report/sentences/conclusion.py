"""What a run, an explanation or a comparison concludes."""

from typing import NamedTuple


class Conclusion(NamedTuple):
    """A page shows the heading above the body. A terminal and a summary have them as one sentence."""

    heading: str
    body: str

    def __str__(self) -> str:
        return f"{self.heading}: {self.body}"
