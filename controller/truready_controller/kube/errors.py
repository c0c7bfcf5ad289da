"""What can go wrong with the Kubernetes API, split by what the caller should do about it."""


class CredentialsError(Exception):
    """There is no usable kubeconfig or service account."""


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        #: The server's own words, where the message leaves them out.
        self.detail = detail


class Unanswered(ApiError):
    """The API gave no verdict (no connection, a timeout, 401, 429, 5xx or a malformed reply)."""


class TooLarge(Unanswered):
    """The reply is larger than the caller will read."""


class Refused(ApiError):
    """The API understood the request and said no."""


class WatchRefused(Refused):
    """The API has allowed a list, and has refused the watch that follows it."""
