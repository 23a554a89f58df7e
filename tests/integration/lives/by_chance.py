"""A seeded life in which every change starts from a version that may be long out of date."""

import random

import pyarrow as pa

from lives.with_pylance import small


def by_chance(table, seed, steps, **options):
    dice, fresh = random.Random(seed), iter(range(1000, 10**6, 3))
    table.write(small(0, 30), max_rows_per_file=8, **options)

    def some_rows():
        pattern = f"id % {dice.randint(2, 9)} = {dice.randint(0, 1)}"
        return f"{pattern} AND id < {dice.choice([9, 30, 9999])}"

    def source(start):
        return small(start, start + 3).select(dice.choice([["id", "n"], ["id", "n", "text"]]))

    def upsert(ds):
        merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        merge.execute(source(dice.choice([dice.randrange(28), next(fresh)])))

    def extra_column(ds):
        return dice.choice([name for name in ds.schema.names if name.startswith("c")] or ["none"])

    def restore(ds):
        ds.checkout_version(dice.randint(1, ds.version)).restore()

    changes = {
        "append": (5, lambda ds: ds.insert(source(next(fresh)))),
        "delete": (4, lambda ds: ds.delete(some_rows())),
        "update": (4, lambda ds: ds.update({"n": "n + 1"}, where=some_rows())),
        "upsert": (4, upsert),
        "index": (3, lambda ds: ds.create_scalar_index(*dice.choice(INDICES))),
        "drop index": (1, lambda ds: ds.drop_index(f"{dice.choice(INDICES)[0]}_idx")),
        "optimize": (2, lambda ds: ds.optimize.optimize_indices()),
        "compact": (3, lambda ds: ds.optimize.compact_files(**dice.choice(COMPACTIONS))),
        "add": (2, lambda ds: ds.add_columns({f"c{next(fresh)}": "id"})),
        "add nulls": (1, lambda ds: ds.add_columns(pa.field(f"c{next(fresh)}", pa.int64()))),
        "rename": (
            1,
            lambda ds: ds.alter_columns({"path": extra_column(ds), "name": f"c{next(fresh)}"}),
        ),
        "cast": (
            1,
            lambda ds: ds.alter_columns({"path": extra_column(ds), "data_type": pa.int32()}),
        ),
        "drop": (1, lambda ds: ds.drop_columns([extra_column(ds)])),
        "configure": (1, lambda ds: ds.update_config({"k": str(next(fresh))})),
        "restore": (1, restore),
    }
    weights = [weight for weight, _ in changes.values()]
    for step in range(steps):
        (name,) = dice.choices(list(changes), weights)
        head = table.open()
        ds = head.checkout_version(max(1, head.version - dice.choice([0, 0, 1, 2, 4])))
        try:
            changes[name][1](ds)
            failure = None
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            failure = type(error)
        head = table.open()
        found = [head.to_table(filter=condition) for condition in (None, "id < 12", "n = 3")]
        yield f"{step}: {name}", (failure, [sorted(map(str, data.to_pylist())) for data in found])


INDICES = [("id", "BTREE"), ("n", "BITMAP"), ("n", "ZONEMAP"), ("text", "INVERTED")]
COMPACTIONS = [
    {},
    {"target_rows_per_fragment": 12},
    {"defer_index_remap": True},
    {"scope": "repack_columns", "max_data_files_per_fragment": 1},
]
