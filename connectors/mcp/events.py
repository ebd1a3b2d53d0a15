"""Server-sent events, read from the pieces in which they arrive. No I/O."""


class EventReader:
    def __init__(self) -> None:
        self.last_id: str | None = None  # from which a broken stream can be picked up
        self.retry: float | None = None  # how many seconds the server wants before that
        self.start()

    def start(self) -> None:
        """A new stream. What the last one left unfinished is lost."""
        self._line, self._data, self._id, self._after_return = bytearray(), list[str](), self.last_id, False

    def feed(self, piece: bytes) -> list[str]:
        """The data of each event that this piece completes."""
        piece, self._after_return = piece.removeprefix(b"\n") if self._after_return else piece, piece.endswith(b"\r")
        events = []
        for part in piece.splitlines(keepends=True):
            self._line += part.rstrip(b"\r\n")
            if part.endswith((b"\r", b"\n")):
                line, self._line = self._line.decode("utf-8-sig", "replace"), bytearray()
                if line:
                    self._take(line)
                else:
                    events.append("\n".join(self._data))
                    self.last_id, self._data = self._id, []
        return [data for data in events if data]

    def _take(self, line: str) -> None:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data.append(value)
        elif name == "id":
            self._id = value or None
        elif name == "retry" and value.isdecimal() and len(value) < 10:
            self.retry = int(value) / 1000
