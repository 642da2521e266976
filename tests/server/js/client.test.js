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

test("every method of the client", async () => {
  const called = new Set();
  const parts = ["assistants", "crons", "runs", "store", "threads"];
  const noting = (part) =>
    new Proxy(client[part], {
      get(target, name) {
        called.add(`${part}.${name}`);
        return target[name].bind(target);
      },
    });
  await useEveryMethod(...parts.map(noting));
  const methods = parts.flatMap((part) =>
    Object.getOwnPropertyNames(Object.getPrototypeOf(client[part]))
      .filter((name) => name !== "constructor")
      .map((name) => `${part}.${name}`),
  );
  assert.deepEqual([...called].sort(), methods.sort());
});

async function useEveryMethod(assistants, crons, runs, store, threads) {
  const name = randomUUID();
  const { assistant_id: assistantId } = await assistants.create({ graphId: "nested_steps", name });
  assert.equal((await assistants.update(assistantId, { description: "new" })).version, 2);
  assert.deepEqual(await assistants.setLatest(assistantId, 1), await assistants.get(assistantId));
  assert.equal((await assistants.getVersions(assistantId)).length, 2);
  assert.equal((await assistants.search({ name })).length, await assistants.count({ name }));
  assert.ok((await assistants.getGraph(assistantId)).nodes);
  assert.ok((await assistants.getSchemas(assistantId)).state_schema);
  assert.ok((await assistants.getSubgraphs(assistantId)).inner);

  const [metadata, input] = [{ name }, {}];
  const thread = `user:${name}`;
  await threads.create({ threadId: thread, metadata, ttl: 60 });
  let created;
  await runs.wait(thread, assistantId, { input, onRunCreated: (run) => (created = run) });
  assert.equal(created.thread_id, thread);
  assert.ok((await all(runs.stream(thread, assistantId, { input }))).length);
  const { run_id: run } = await runs.create(thread, assistantId, { input, afterSeconds: 0.01 });
  assert.ok((await runs.join(thread, run)).log);
  assert.ok((await all(runs.joinStream(thread, run))).length);
  assert.deepEqual(await runs.get(thread, run), (await runs.list(thread))[0]);
  await runs.cancel(thread, run);
  await runs.cancelMany({ threadId: thread, runIds: [run] });
  await runs.delete(thread, run);
  const [batched] = await runs.createBatch([{ assistantId, input, multitaskStrategy: "reject" }]);
  assert.ok((await runs.join(batched.thread_id, batched.run_id)).log);

  await threads.update(thread, { metadata: { a: 1 } });
  await threads.patchState(thread, { b: 2 });
  assert.equal((await threads.get(thread)).metadata.b, 2);
  await threads.updateState(thread, { values: { count: 1 } });
  assert.deepEqual(await threads.getState(thread), (await threads.getHistory(thread))[0]);
  for await (const part of threads.joinStream(thread, { lastEventId: "-" })) {
    assert.equal(part.event, "metadata");
    break;
  }
  const { thread_id: copy } = await threads.copy(thread);
  assert.equal((await threads.search({ metadata })).length, 2);
  assert.equal(await threads.count({ metadata }), 2);
  const stream = threads.stream({ assistantId: "steps" });
  await stream.run.start({ input });
  assert.deepEqual((await stream.output).log, STEPS);
  await stream.close();

  const options = { schedule: "0 0 1 1 *", input, timezone: "Europe/Oslo" };
  const { cron_id: cron } = await crons.create(assistantId, options);
  await crons.createForThread(thread, assistantId, options);
  assert.equal((await crons.update(cron, { enabled: false })).enabled, false);
  assert.equal((await crons.search({ assistantId })).length, 2);
  assert.equal(await crons.count({ assistantId }), 2);
  await crons.delete(cron);

  await store.putItem([name], "key", { n: 1 });
  assert.ok(await store.getItem([name], "key"));
  assert.equal((await store.searchItems([name])).items.length, 1);
  assert.deepEqual((await store.listNamespaces({ prefix: [name] })).namespaces, [[name]]);
  await store.deleteItem([name], "key");

  assert.equal((await threads.prune([copy])).pruned_count, 1);
  await threads.delete(thread);
  await assistants.delete(assistantId, { deleteThreads: true });
}
