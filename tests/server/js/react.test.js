// useStream itself, called the way a chat page calls it.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { useStream } from "@langchain/langgraph-sdk/react";
import { createElement, useState } from "react";
import { create } from "react-test-renderer";

import { apiUrl, client, eventually, makeGate } from "./serving.js";

const CHAT = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };
const human = (content) => ({ messages: [{ id: randomUUID(), type: "human", content }] });

async function openPage(t, options = {}) {
  const page = { shown: new Set() };
  function Chat() {
    const [threadId, onThreadId] = useState(options.threadId ?? null);
    const fixed = { apiUrl, apiKey: null, assistantId: "chat", fetchStateHistory: true };
    page.stream = useStream({ ...fixed, ...options, threadId, onThreadId });
    page.threadId = threadId;
    page.texts = page.stream.messages.map((message) => message.content);
    page.shown.add(page.texts.at(-1));
    return null;
  }
  const root = create(createElement(Chat));
  t.after(() => root.unmount());
  await eventually(() => page.stream);
  page.settles = (...texts) =>
    eventually(() => !page.stream.isLoading && page.texts.join() === texts.join());
  return page;
}

test("a conversation streams its tokens, and is listed", async (t) => {
  const page = await openPage(t);
  await page.stream.submit(human("hello"), CHAT);
  await page.settles("hello", "You said hello");
  assert.ok(page.shown.has("You said"));
  await page.stream.submit(human("more"), CHAT);
  await page.settles("hello", "You said hello", "more", "You said more");

  assert.ok((await fetch(`${apiUrl}/info`)).ok);
  const listed = await client.threads.search({ metadata: { graph_id: "chat" }, limit: 100 });
  const mine = listed.find((thread) => thread.thread_id === page.threadId);
  assert.equal(mine.values.messages[0].content, "hello");
  const reopened = await openPage(t, { threadId: page.threadId });
  await reopened.settles(...page.texts);
});

test("an edited message makes a branch, and an answer is regenerated", async (t) => {
  const page = await openPage(t);
  const about = (index) => page.stream.getMessagesMetadata(page.stream.messages[index]);
  await page.stream.submit(human("one"), CHAT);
  await page.settles("one", "You said one");
  const edited = about(0).firstSeenState.parent_checkpoint;
  await page.stream.submit(human("two"), { ...CHAT, checkpoint: edited });
  await page.settles("two", "You said two");
  await eventually(() => about(0).branchOptions?.length === 2);

  const answer = page.stream.messages[1].id;
  const checkpoint = about(1).firstSeenState.parent_checkpoint;
  await page.stream.submit(undefined, { ...CHAT, checkpoint });
  await page.settles("two", "You said two");
  assert.notEqual(page.stream.messages[1].id, answer);
  page.stream.setBranch(about(0).branchOptions[0]);
  await page.settles("one", "You said one");
});

for (const fetchStateHistory of [true, false]) {
  test(`a question is answered, with fetchStateHistory ${fetchStateHistory}`, async (t) => {
    const page = await openPage(t, { fetchStateHistory });
    await page.stream.submit(human("ask"), CHAT);
    await eventually(() => page.stream.interrupt?.value === "What shall I say?");
    await page.stream.submit({}, { command: { resume: "this" } });
    await page.settles("ask", "You said this");
    assert.equal(page.stream.interrupt, undefined);
  });
}

test("going to the end is accepted on a paused thread", async (t) => {
  const page = await openPage(t);
  await page.stream.submit(human("ask"), CHAT);
  await eventually(() => page.stream.interrupt);
  await page.stream.submit({}, { command: { goto: "__end__" } });
  await page.settles("ask");
  assert.equal(page.stream.error, undefined);
});

test("stop cancels the run", async (t) => {
  const page = await openPage(t);
  const submitted = page.stream.submit(human(`wait ${makeGate().path}`));
  await eventually(() => page.texts.length);
  await page.stream.stop();
  await submitted;
  await eventually(async () => (await client.runs.list(page.threadId))[0].status === "interrupted");
});

test("a reloaded page rejoins its run", async (t) => {
  const [gate, threadId] = [makeGate(), (await client.threads.create()).thread_id];
  const input = human(`wait ${gate.path}`);
  const streamMode = ["values", "messages-tuple"];
  const { run_id } = await client.runs.create(threadId, "chat", { input, streamMode });
  const page = await openPage(t, { threadId });
  const joined = page.stream.joinStream(run_id);
  await eventually(() => page.stream.isLoading && page.texts.length);
  gate.open();
  await joined;
  await page.settles(`wait ${gate.path}`, "You said wait");
});

test("a page that was reloaded in a run rejoins it by itself", async (t) => {
  const [gate, kept] = [makeGate(), new Map()];
  const storage = {
    getItem: (key) => kept.get(key) ?? null,
    setItem: (key, value) => kept.set(key, value),
    removeItem: (key) => kept.delete(key),
  };
  globalThis.window = globalThis; // the hook remembers a run only in a browser
  t.after(() => delete globalThis.window);
  const page = await openPage(t, { reconnectOnMount: () => storage });
  const submitted = page.stream.submit(human(`wait ${gate.path}`));
  await gate.reached();
  await eventually(() => kept.size);
  const reloaded = await openPage(t, { reconnectOnMount: () => storage, threadId: page.threadId });
  await eventually(() => reloaded.stream.isLoading);
  gate.open();
  await submitted;
  await reloaded.settles(`wait ${gate.path}`, "You said wait");
  assert.equal(reloaded.stream.error, undefined);
});

test("a node's error is shown", async (t) => {
  const page = await openPage(t, { assistantId: "failing", onError() {} });
  t.mock.method(console, "error", () => {});
  await page.stream.submit({ log: [] });
  await eventually(() => page.stream.error);
  assert.match(page.stream.error.message, /no luck/);
});
