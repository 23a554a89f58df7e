"""One of the processes of test_racing_keys.py. It prints a line of JSON for each call, until its
standard input is closed."""

import json
import random
import select
import sys

import lance_commit

KEYS = 40


def write(table, kind, keys, mark):
    data = {"id": keys, "mark": [mark] * len(keys)}
    if kind == "append":
        return table.append(data, message=mark)
    if kind == "delete":
        return table.delete(f"id IN ({keys[0]}, {keys[1]})", message=mark)
    if kind == "rekey":
        return table.update({"id": str(keys[1])}, f"id = {keys[0]}", message=mark)
    if kind == "compact":
        return table.compact(message=mark)
    upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    return upsert.execute(data, message=mark)


def main(url, name, seed, *kinds):
    chance = random.Random(seed)
    print("{}", flush=True)
    sys.stdin.readline()
    table = lance_commit.connect(url).open_table(name)
    for turn in range(100_000):
        if select.select([sys.stdin], [], [], 0)[0]:
            return
        call = {"kind": chance.choice(kinds), "keys": chance.sample(range(KEYS), 2)}
        call["mark"] = f"{seed}-{turn}"
        print(json.dumps(call), flush=True)
        try:
            outcome = vars(write(table, **call))
        except (lance_commit.DuplicateKeyError, lance_commit.ConflictError) as error:
            outcome = {"error": type(error).__name__}
        print(json.dumps(call | outcome), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
