"""What /metrics shows, beside the process's memory and CPU time."""

from prometheus_client import Counter, Gauge, Histogram

requests = Counter("lance_commit_worker_requests", "Requests answered", ["route", "status"])
seconds = Histogram(
    "lance_commit_worker_request_seconds",
    "Time from a request's headers to the end of its answer",
    ["route"],
    buckets=[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
)
in_hand = Gauge("lance_commit_worker_requests_in_hand", "Requests that are not answered yet")
waiting = Gauge("lance_commit_worker_waiting_writes", "Small writes that are not committed yet")
rows = Counter("lance_commit_worker_rows", "Rows that requests have changed", ["change"])
joined = Histogram(
    "lance_commit_worker_joined_requests",
    "Small inserts or upserts in one attempt at a commit",
    buckets=[1, 2, 4, 8, 16, 32, 64, 128, 256],
)
