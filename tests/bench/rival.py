"""Writers that use pylance or LanceDB, in a process of their own: a task in, a result out, as JSON.

Each writer is a thread with its own handle, which Lance runs without the interpreter's lock. At the
time limit the process ends; commits still under way are reported with their wait so far.
"""

import json
import os
import resource
import sys
import threading
import time

import lance
import pyarrow as pa


def lancedb_writer(task):
    import lancedb

    if "url" in task:
        database = lancedb.connect_namespace("rest", {"uri": task["url"]})
    else:
        database = lancedb.connect(task["directory"])
    table = database.open_table(task["name"])
    return lambda item: table.add(pa.table({"id": [item]}))


def pylance_writer(task):
    options = task.get("storage_options")
    dataset = lance.dataset(task["location"], storage_options=options)

    def commit(item):
        nonlocal dataset
        if task["kind"] == "delete_where":
            dataset.delete(item, conflict_retries=1000)
            return
        fragments = [lance.FragmentMetadata.from_json(json.dumps(item))]
        if task["kind"] == "append":
            operation = lance.LanceOperation.Append(fragments)
        else:
            operation = lance.LanceOperation.Delete(fragments, [], "")
        dataset = lance.LanceDataset.commit(
            dataset, operation, dataset.version, storage_options=options, max_retries=1000
        )

    return commit


def main():
    task = json.load(sys.stdin)
    make = lancedb_writer if task["kind"] == "lancedb" else pylance_writer
    writers = [make(task) for _ in range(task["writers"])]
    items, latencies, failures = iter(task["items"]), [], []
    ends, under_way = [], {}

    def work(commit):
        for item in items:
            began = under_way[commit] = time.perf_counter()
            try:
                commit(item)
                ends.append(time.perf_counter() - started)
                latencies.append(time.perf_counter() - began)
            except (OSError, RuntimeError) as error:
                failures.append(error)
            del under_way[commit]

    threads = [threading.Thread(target=work, args=[commit], daemon=True) for commit in writers]
    setup_cpu, started = time.process_time(), time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(started + task["seconds"] - time.perf_counter(), 0))
    result = {
        "seconds": time.perf_counter() - started,
        "latencies": list(latencies),
        "ends": list(ends),
        "unfinished": [time.perf_counter() - began for began in list(under_way.values())],
        "failures": len(failures),
        "setup_cpu_seconds": setup_cpu,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }
    print(json.dumps(result), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
