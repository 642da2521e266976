import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { all, client, eventually, makeGate } from "./serving.js";

const { assistants, runs, store, threads } = client;
const STEPS = ["first", "hold", "last"];
const newThread = async (options) => (await threads.create(options)).thread_id;

test("assistants", async () => {
  const [steps] = await assistants.search({ graphId: "steps" });
  assert.deepEqual(await assistants.get(steps.assistant_id), steps);
  assert.equal((await assistants.getGraph("steps", { xray: true })).nodes.length, 5);
  assert.ok((await assistants.getSchemas("steps")).state_schema.properties.log);
  assert.ok((await assistants.getSubgraphs("nested", { recurse: true })).inner);
});

test("threads, state and history", async () => {
  const metadata = { owner: randomUUID() };
  const thread = await newThread({ metadata, graphId: "steps" });
  assert.deepEqual(await runs.wait(thread, "steps", { input: {} }), { log: STEPS });
  assert.equal((await threads.update(thread, { metadata: { a: 1 } })).metadata.a, 1);
  const found = await threads.search({ metadata, status: "idle", sortBy: "updated_at" });
  assert.deepEqual(found, [await threads.get(thread)]);

  const [, { checkpoint }, older] = await threads.getHistory(thread);
  const before = { configurable: checkpoint };
  assert.deepEqual(await threads.getHistory(thread, { before, limit: 1 }), [older]);
  for (const place of [checkpoint, checkpoint.checkpoint_id]) {
    assert.deepEqual((await threads.getState(thread, place)).next, ["last"]);
  }
  const edit = { values: { log: ["fork"] }, checkpoint, asNode: "hold" };
  const checkpointId = (await threads.updateState(thread, edit)).configurable.checkpoint_id;
  const { log } = await runs.wait(thread, "steps", { checkpointId });
  assert.deepEqual(log, ["first", "hold", "fork", "last"]);

  await threads.delete(thread);
  await assert.rejects(threads.get(thread), { status: 404 });
});

test("a stream is left and rejoined", async () => {
  const [thread, gate] = [await newThread(), makeGate()];
  const options = { input: { gate: gate.path }, streamMode: ["updates", "custom"] };
  let runId, lastEventId;
  const onRunCreated = (run) => (runId = run.run_id);
  for await (const part of runs.stream(thread, "steps", { ...options, onRunCreated })) {
    lastEventId = part.id;
    if (part.event === "custom") break;
  }
  gate.open();
  const rest = await all(runs.joinStream(thread, runId, { lastEventId }));
  assert.deepEqual(rest.flatMap((part) => Object.keys(part.data)), STEPS);
  const streamMode = ["custom", "values"];
  const some = await all(runs.joinStream(thread, runId, { streamMode }));
  assert.deepEqual(some.map((part) => part.event), ["metadata", "custom"]);
});

test("runs queue, are refused, and are cancelled", async () => {
  const [thread, gate] = [await newThread(), makeGate()];
  const { run_id } = await runs.create(thread, "steps", { input: { gate: gate.path } });
  await eventually(async () => (await threads.getState(thread)).next[0] === "hold");
  const rejecting = { input: {}, multitaskStrategy: "reject" };
  await assert.rejects(runs.create(thread, "steps", rejecting), { status: 409 });
  const queued = await runs.create(thread, "steps", { input: { gate: "" } });
  await runs.cancel(thread, run_id, true);
  assert.equal((await runs.get(thread, run_id)).status, "interrupted");
  assert.deepEqual((await runs.join(thread, queued.run_id)).log, ["first", ...STEPS]);
  assert.equal((await runs.list(thread, { status: "success" })).length, 1);
});

test("commands, errors and unsupported options", async () => {
  const thread = await newThread();
  assert.ok((await runs.wait(thread, "asking", { input: {} })).__interrupt__);
  const answered = await runs.wait(thread, "asking", { input: {}, command: { resume: false } });
  assert.deepEqual(answered.log, ["first", false, "last"]);
  await assert.rejects(runs.wait(null, "failing", { input: {} }), /ValueError: no luck/);
  await assert.rejects(runs.wait(null, "steps", { webhook: "/hook" }), /webhook/);
});

test("the store", async () => {
  const top = randomUUID();
  await store.putItem([top, "a"], "key", { n: 1 });
  assert.deepEqual((await store.getItem([top, "a"], "key")).value, { n: 1 });
  assert.equal((await store.searchItems([top], { filter: { n: 1 } })).items.length, 1);
  assert.deepEqual((await store.listNamespaces({ prefix: [top] })).namespaces, [[top, "a"]]);
  await store.deleteItem([top, "a"], "key");
  assert.deepEqual((await store.searchItems([top])).items, []);
});
