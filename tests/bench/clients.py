"""Real clients that write for a given time, as threads in one or more processes."""

import dataclasses
import multiprocessing
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa

ROWS = 10  # in each write
KEYS = 20_000  # that upserts choose from
SCHEMA = pa.schema([("id", pa.int64()), ("turn", pa.int64()), ("text", pa.string())])


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a table is, for each kind of client."""

    name: str
    location: str
    storage_options: dict[str, str] | None
    url: str | None = None  # of the service that the client talks to


def rows(ids, turn):
    text = [f"row {i} of turn {turn}" for i in ids]
    return pa.table({"id": ids, "turn": [turn] * len(ids), "text": text}, SCHEMA)


def new_ids(writer, writers, turn):
    first = (turn * writers + writer) * ROWS
    return list(range(first, first + ROWS))


def own_keys(writer, writers, turn):
    """No two writers have a key in common."""
    return random.Random(turn * writers + writer).sample(range(writer, KEYS, writers), ROWS)


def upserting(table):
    return lambda data: (
        table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    ).execute(data)


def open_lance_commit(place):
    import lance_commit

    connection = lance_commit.connect(place.url, storage_options=place.storage_options)
    return connection.open_table(place.name)


def open_pylance(place):
    return lance.dataset(place.location, storage_options=place.storage_options)


def open_lancedb(place):
    import lancedb

    options = {"storage_options": place.storage_options}
    # LanceDB discards those when a catalog sends any.
    os.environ |= {k.upper(): v for k, v in (place.storage_options or {}).items() if "key" in k}
    if place.url is None:
        return lancedb.connect(place.location.rsplit("/", 1)[0], **options).open_table(place.name)
    return lancedb.connect_namespace("rest", {"uri": place.url}, **options).open_table(place.name)


def open_lancedb_remote(place):
    import lancedb

    connection = lancedb.connect("db://bench", api_key="none", host_override=place.url)
    return connection.open_table(place.name)


def appending(table):
    return table.add if hasattr(table, "add") else table.insert


ONE_AT_A_TIME = ThreadPoolExecutor(1)


def appending_in_turn(table):
    """The writers of one process wait in line, so that none collides and none is left out."""
    return lambda data: ONE_AT_A_TIME.submit(appending(table), data).result()


@dataclasses.dataclass(frozen=True)
class Task:
    """Its functions are a module's own, so that another process can find them."""

    open_table: Callable  # of a Place
    writing: Callable  # of a table; gives the function that writes one batch
    ids: Callable  # of a writer, the number of writers and a turn
    place: Place
    writers: int
    processes: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Write:
    writer: int
    turn: int
    began: float  # in seconds from the start
    ended: float
    error: str | None


def keep_writing(task, writer, write, start):
    """A write that is under way at the time limit is waited for."""
    done = []
    while (began := time.monotonic() - start) < task.seconds:
        error = None
        try:
            write(rows(task.ids(writer, task.writers, len(done)), len(done)))
        except Exception as failure:  # each client has its own kinds
            error = f"{type(failure).__name__}: {failure}"[:200]
        done.append(Write(writer, len(done), began, time.monotonic() - start, error))
    return done


def in_process(task, writers, ready, results):
    calls = {writer: task.writing(task.open_table(task.place)) for writer in writers}
    ready.wait(300)
    start, cpu = time.monotonic(), time.process_time()
    with ThreadPoolExecutor(len(calls)) as pool:
        each = list(pool.map(lambda w: keep_writing(task, w, calls[w], start), writers))
    results.put(([write for writes in each for write in writes], time.process_time() - cpu))


def run(task, at_start=lambda: None):
    """Every write, and the CPU seconds that the clients took from the start."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["clients", "lancedb", "lance_commit", "pandas"])
    ready, results = context.Barrier(task.processes + 1), context.Queue()
    shares = [range(i, task.writers, task.processes) for i in range(task.processes)]
    processes = [
        context.Process(target=in_process, args=[task, share, ready, results], daemon=True)
        for share in shares
    ]
    for process in processes:
        process.start()
    ready.wait(300)
    at_start()
    reports = [results.get(timeout=task.seconds + 300) for _ in processes]
    for process in processes:
        process.join()
    return [write for writes, _ in reports for write in writes], sum(cpu for _, cpu in reports)
