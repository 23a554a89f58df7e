"""The most commits that S3 could take from a daemon that cost nothing and checked nothing.

Each commit needs the footer of its file, and then a manifest, of which only one can be written at a
time. So this reads the footers and writes a manifest of one byte, with requests that were signed
beforehand. It tries the writers in one group and in several, and reports the best.
"""

import asyncio
import re
import time
from urllib.parse import urlsplit

from measure import Run, median_run

FOOTER_BYTES = 8192


def signed(warehouse, method, path, headers, body=""):
    place = {"Bucket": warehouse.bucket, "Key": warehouse.key(path)}
    url = urlsplit(warehouse.s3.generate_presigned_url(f"{method.lower()}_object", place))
    head = f"{method} {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n{headers}\r\n"
    return f"{head}\r\n{body}".encode()


async def exchange(connection, request):
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 20"), head
    await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


async def in_groups(address, reads, writes, writers, groups):
    connections = [await asyncio.open_connection(*address) for _ in range(writers)]
    await asyncio.gather(*map(exchange, connections, reads))  # the proxy connects on first use
    left, manifest, latencies = list(reads), asyncio.Lock(), []

    async def commit_all(own):
        while batch := [left.pop() for _ in own if left]:
            began = time.perf_counter()
            await asyncio.gather(*map(exchange, own, batch))
            async with manifest:
                await exchange(own[0], next(writes))
            latencies.extend([time.perf_counter() - began] * len(batch))

    started = time.perf_counter()
    await asyncio.gather(*(commit_all(connections[i::groups]) for i in range(groups)))
    seconds = time.perf_counter() - started
    for _, writer in connections:
        writer.close()
    return Run(seconds, latencies, versions=-(-len(reads) * groups // writers))


def by_bare_requests(warehouse, paths, writers, repeats):
    """`paths` are data files. The median of `repeats` counts for each number of groups."""
    endpoint = urlsplit(warehouse.s3.meta.endpoint_url)
    address = endpoint.hostname, endpoint.port
    reads = [signed(warehouse, "GET", path, f"Range: bytes=-{FOOTER_BYTES}") for path in paths]
    medians = []
    for groups in 1, 2, 3, 4:
        runs = []
        for turn in range(repeats):
            names = (f"bare/{groups}-{turn}-{i}" for i in range(groups * len(paths) // writers + 2))
            writes = [signed(warehouse, "PUT", name, "Content-Length: 1", "x") for name in names]
            runs.append(asyncio.run(in_groups(address, reads, iter(writes), writers, groups)))
        medians.append(median_run(runs))
    return max(medians, key=lambda run: run.rate)
