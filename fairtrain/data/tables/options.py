"""What a user can say about a file that does not speak for itself."""

from dataclasses import dataclass

from fairtrain.errors import FairtrainError


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is worked out from the file itself."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator not in (None, *"\t !#$%&*+,/:;@\\^|~"):
            raise FairtrainError(
                f"The separator option must be a sign such as ';', or tab, not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise FairtrainError(f"The decimal option must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(str(self.encoding or "utf-8"))
        except LookupError:
            raise FairtrainError(
                f"The encoding option must be a name such as 'cp1250', not {self.encoding!r}."
            ) from None
