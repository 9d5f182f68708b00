"""The order of a frame's bands: ascending SAR, descending SAR, optical."""

from typing import NamedTuple

from newbob.utils.errors import UserError

SOURCES = ("ascending", "descending", "optical")


class Bands(NamedTuple):
    """How many bands each orbit direction has, and the optical sensor. Either may be 0."""

    polarizations: int
    optical: int

    @property
    def sar(self) -> int:
        """The SAR bands of both directions."""
        return 2 * self.polarizations

    @property
    def total(self) -> int:
        """All bands of a frame."""
        return self.sar + self.optical

    def of(self, source: str) -> slice:
        """Where one of `SOURCES` stands in a frame."""
        edges = (0, self.polarizations, self.sar, self.total)
        return slice(*edges[SOURCES.index(source) :][:2])

    def select(self, branches: str, origin: object) -> tuple["Bands", slice]:
        """The bands that `branches` use, and where they stand. `origin` is named if any lack."""
        if branches != "optical" and not self.sar:
            raise UserError(f"{origin} has no SAR bands. Add some, or train with branches=optical.")
        if branches != "sar" and not self.optical:
            raise UserError(f"{origin} has no optical bands. Add some, or train with branches=sar.")
        if branches == "sar":
            return Bands(self.polarizations, 0), slice(0, self.sar)
        if branches == "optical":
            return Bands(0, self.optical), self.of("optical")
        return self, slice(0, self.total)

    def __str__(self) -> str:
        return f"{self.sar} SAR and {self.optical} optical bands"


ERS = Bands(1, 7)
SENTINEL = Bands(2, 13)
