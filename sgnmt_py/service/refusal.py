"""Why a request gets no translation."""

from http import HTTPStatus


class Refusal(Exception):
    """The client gets this status, and the message as `error`."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status
