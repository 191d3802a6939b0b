"""The default limits. Together they bound the memory that waiting requests take."""

MAX_REQUEST_BYTES = 100_000
MAX_QUEUE = 256
