// A table's life with @lancedb/lancedb. The argument is JSON: {uri, rest, name, stable, storageOptions}.
// Prints a line of JSON per step, with what the client then sees.
const lancedb = require("@lancedb/lancedb");
const arrow = require("apache-arrow");

const { uri, rest, name, stable, storageOptions } = JSON.parse(process.argv[2]);
const creation = { storageOptions: { newTableEnableStableRowIds: String(stable) } };
const words = ["apple", "river", "stone", "cloud", "ember", "grove", "plume"];
const vector = (id) => Array.from({ length: 8 }, (_, i) => Math.sin(id * 8 + i));
const range = (start, stop) => Array.from({ length: stop - start }, (_, i) => start + i);
const rows = (start, stop) =>
  range(start, stop).map((id) => ({ id, n: id % 5, text: words[id % 7], vector: vector(id) }));
const ids = async (query) => (await query.toArray()).map((row) => row.id).sort((a, b) => a - b);

function print(step, value) {
  const plain = (_, item) => (typeof item === "bigint" ? Number(item) : item);
  console.log(JSON.stringify([step, value], plain));
}

async function report(step, table, search = true) {
  const data = (await table.query().toArray()).sort((a, b) => a.id - b.id);
  const indices = (await table.listIndices()).map((index) => index.name).sort();
  const found = search && [
    await ids(table.query().where("id >= 10 AND id < 30")),
    await ids(table.search("ember", "fts").limit(100)),
    await ids(table.vectorSearch(vector(7)).nprobes(2).limit(3)),
  ];
  print(step, [await table.version(), indices, data, found]);
}

async function changeRows(table) {
  await table.update({ where: "id % 10 = 3", values: { text: "ember" } });
  await table.delete("id % 10 = 4");
  await table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll().execute(rows(55, 65));
  await report("update, delete and merge-insert", table);
  await table.addColumns([{ name: "twice", valueSql: "id * 2" }]);
  await table.alterColumns([{ path: "twice", dataType: new arrow.Float32() }]);
  await table.alterColumns([{ path: "twice", rename: "double" }]);
  await table.dropColumns(["n"]);
  await report("columns", table);
}

async function keepHistory(table, tags) {
  const branches = await table.branches();
  const branch = await branches.create("dev");
  await branch.delete("id < 20");
  await report("branch", branch);
  await table.optimize();
  await report("optimize", table);
  await table.checkout("indexed");
  await table.restore();
  await table.add(rows(70, 75));
  await report("restore", table);
  await tags.delete("indexed");
  await branches.delete("dev");
  await table.optimize({ cleanupOlderThan: new Date() });
  await table.add(rows(75, 80));
  await report("cleanup", table);
}

async function blobsAndJson(db) {
  const json = new Map([["ARROW:extension:name", "arrow.json"]]);
  const schema = new arrow.Schema([
    new arrow.Field("id", new arrow.Float64()),
    new arrow.Field("doc", new arrow.Utf8(), true, json),
    lancedb.blob("blob"),
  ]);
  const table = await db.createEmptyTable(name, schema, { mode: "overwrite" });
  await table.add([{ id: 1, doc: '{"k":1}', blob: Buffer.from("tiny") }]);
  await table.add([{ id: 2, doc: '{"k":2}', blob: Buffer.alloc(100000, "p") }]);
  await table.optimize();
  const found = await table.query().select(["id", "doc"]).withRowId().toArray();
  const blobs = await table.fetchBlobs("blob", found.map((row) => row._rowid));
  print("blobs and JSON", found.map((row, i) => [row.id, row.doc, blobs[i].length]));
}

// On a loaded machine Lance gives up after 30 seconds of lost races, with nothing committed.
async function addPatiently(table, data, retries = 4) {
  try {
    await table.add(data);
  } catch (error) {
    if (retries === 0 || !error.message.includes("Too many concurrent writers")) throw error;
    await addPatiently(table, data, retries - 1);
  }
}

async function manyWriters(db) {
  await db.dropTable(name);
  await db.createTable(name, rows(0, 1), creation);
  const writers = await Promise.all(range(0, 16).map(() => db.openTable(name)));
  await Promise.all(writers.map((writer, i) => addPatiently(writer, rows(i + 1, i + 2))));
  await report("16 writers", await db.openTable(name), false);
}

async function main() {
  const db = rest
    ? await lancedb.connectNamespace("rest", { uri }, { storageOptions })
    : await lancedb.connect(uri, { storageOptions });
  const table = await db.createTable(name, rows(0, 40), creation);
  await table.add(rows(40, 60));
  await table.createIndex("id", { config: lancedb.Index.btree() });
  await table.createIndex("text", { config: lancedb.Index.fts() });
  await table.createIndex("vector", { config: lancedb.Index.ivfFlat({ numPartitions: 2 }) });
  const tags = await table.tags();
  await tags.create("indexed", await table.version());
  await report("create, add and index", table);
  await changeRows(table);
  await keepHistory(table, tags);
  await blobsAndJson(db);
  await manyWriters(db);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
