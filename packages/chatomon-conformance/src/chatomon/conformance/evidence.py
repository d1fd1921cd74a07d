"""What leaves an agent besides its results: requests to the model, spans and log lines."""

from chatomon.conformance.server import ModelServer, Request
from chatomon.conformance.telemetry import Telemetry


class Leak(AssertionError):
    """A text reached a place, or a tool ran, where the promises forbid it."""


def excerpt(whole: str, text: str) -> str:
    """The part of `whole` around the first occurrence of `text`."""
    start = whole.index(text)
    return whole[max(0, start - 300) : start + 100]


class Evidence:
    """The records of one scenario, which all of its conversations share. Resets the server."""

    def __init__(self, server: ModelServer) -> None:
        self.server, self.telemetry = server, Telemetry()
        self.allows_storage = False
        """Whether the scenario has asked the provider to keep the conversation."""
        server.reset()

    @property
    def requests(self) -> list[Request]:
        return self.server.requests

    def assert_not_sent(self, *texts: str, since: int = 0) -> None:
        """None of the texts is in any request, from the one at `since` on."""
        for number, request in list(enumerate(self.requests))[since:]:
            for text in texts:
                if request.mentions(text):
                    raise Leak(f"Request {number} sent {text!r} to the model: {request.raw:.2000}")

    def assert_not_logged(self, *texts: str, besides: str | None = None) -> None:
        """None of the texts is in any log line or span, besides those with this in their name."""
        for place, recorded in self.telemetry.texts():
            for text in texts:
                if text in recorded and not (besides and besides in place):
                    raise Leak(f"{text!r} is in {place}: {excerpt(recorded, text)!r}")

    def assert_clean_exit(self) -> None:
        """Every request was valid, the script was used up, and no provider would store any."""
        assert not self.server.faults, f"The model server rejected a request: {self.server.faults}"
        assert not self.server.unused, f"The model was never asked for {self.server.unused}"
        kept = [request for request in self.requests if request.kept]
        assert self.allows_storage or not kept, f"The provider would store {kept[0].raw:.2000}"
