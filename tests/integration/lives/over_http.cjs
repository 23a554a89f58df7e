// Ordinary work with @lancedb/lancedb. The argument is JSON: {uri, options, name}.
// Prints a line of JSON per step, with what the client then sees.
const lancedb = require("@lancedb/lancedb");
const arrow = require("apache-arrow");

const { uri, options, name } = JSON.parse(process.argv[2]);
const words = ["apple", "river", "stone", "cloud", "ember", "grove", "plume"];
const vector = (id) => Array.from({ length: 8 }, (_, i) => Math.sin(id * 8.1 + i * i));
const range = (start, stop) => Array.from({ length: stop - start }, (_, i) => start + i);
const rows = (start, stop) =>
  range(start, stop).map((id) => ({ id, n: id % 5, text: words[id % 7], vector: vector(id) }));
const sorted = async (query) => (await query.toArray()).sort((a, b) => a.id - b.id);
const ids = async (query) => (await sorted(query)).map((row) => row.id);

function print(step, value) {
  const plain = (_, item) => (typeof item === "bigint" ? Number(item) : item);
  console.log(JSON.stringify([step, value], plain));
}

async function changeRows(table) {
  print("add", (await table.add(rows(50, 60))).version);
  const upsert = table.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll();
  const merged = await upsert.execute(rows(55, 65));
  print("upsert", [merged.numInsertedRows, merged.numUpdatedRows]);
  print("update", await table.update({ where: "id % 10 = 3", values: { text: "ember" } }));
  print("delete", await table.delete("id % 10 = 4"));
  print("rows", [await table.countRows("n = 1"), await sorted(table.query())]);
}

async function search(table) {
  await table.createIndex("id");
  await table.createIndex("text", { config: lancedb.Index.fts() });
  await table.createIndex("vector", { config: lancedb.Index.ivfFlat({ numPartitions: 2 }) });
  print("indices", (await table.listIndices()).map((i) => `${i.name} ${i.indexType}`).sort());
  print("vector", await ids(table.vectorSearch(vector(7)).where("n > 1").limit(3)));
  print("text", await ids(table.search("ember", "fts").limit(100)));
  const reranker = await lancedb.rerankers.RRFReranker.create();
  const hybrid = table.query().nearestTo(vector(7)).fullTextSearch("ember").rerank(reranker);
  print("hybrid", await ids(hybrid.where("id < 20").limit(30)));
}

async function changeColumnsAndRestore(table) {
  const tags = await table.tags();
  await tags.create("before", await table.version());
  await table.addColumns([{ name: "twice", valueSql: "id * 2" }]);
  await table.alterColumns([{ path: "twice", dataType: new arrow.Float32() }]);
  await table.alterColumns([{ path: "twice", rename: "double" }]);
  await table.dropColumns(["n"]);
  print("columns", await sorted(table.query().where("id < 3")));
  await table.add([{ id: 7, text: "only" }], { mode: "overwrite" });
  print("overwrite", await ids(table.query()));
  await table.checkout("before");
  await table.restore();
  const versions = (await table.listVersions()).length;
  print("restore", [await table.countRows(), versions, Object.keys(await tags.list())]);
}

async function main() {
  const db = await lancedb.connect(uri, options);
  await db.createTable(name, rows(0, 50));
  const table = await db.openTable(name);
  for (const part of [changeRows, search, changeColumnsAndRestore]) await part(table);
  print("listed", (await db.tableNames()).includes(name));
  await db.dropTable(name);
  print("dropped", (await db.tableNames()).includes(name));
}

main();
