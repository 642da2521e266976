// useStream of @langchain/react, which speaks the thread protocol.
import assert from "node:assert/strict";
import { test } from "node:test";

import { useMessageMetadata, useStream } from "@langchain/react";
import { createElement, useState } from "react";
import { create } from "react-test-renderer";

import { apiUrl, client, eventually, makeGate } from "./serving.js";

const human = (content) => ({ messages: [{ type: "human", content }] });

async function openPage(t, options = {}) {
  const page = {};
  function Chat() {
    const [threadId, onThreadId] = useState(options.threadId ?? null);
    page.stream = useStream({ apiUrl, assistantId: "chat", ...options, threadId, onThreadId });
    page.texts = page.stream.messages.map((message) => message.text);
    page.aboutLast = useMessageMetadata(page.stream, page.stream.messages.at(-1)?.id);
    return null;
  }
  const root = create(createElement(Chat));
  t.after(() => root.unmount());
  await eventually(() => page.stream && !page.stream.isThreadLoading);
  page.settles = (...texts) =>
    eventually(() => !page.stream.isLoading && page.texts.join() === texts.join());
  return page;
}

test("a conversation goes on over turns and after a reload", async (t) => {
  const page = await openPage(t);
  await page.stream.submit(human("hello"));
  assert.equal(page.stream.error, undefined);
  await page.settles("hello", "You said hello");
  await page.stream.submit(human("more"));
  await page.settles("hello", "You said hello", "more", "You said more");

  const reopened = await openPage(t, { threadId: page.stream.threadId });
  await reopened.settles(...page.texts);
  await reopened.stream.submit(human("again"));
  await reopened.settles(...page.texts.slice(0, 4), "again", "You said again");
});

test("an answer is regenerated", async (t) => {
  const page = await openPage(t);
  await page.stream.submit(human("one"));
  await page.settles("one", "You said one");
  await eventually(() => page.aboutLast?.parentCheckpointId);
  const first = page.stream.messages[1].id;
  await page.stream.submit(null, { forkFrom: page.aboutLast.parentCheckpointId });
  await eventually(() => page.stream.messages[1]?.id !== first);
  await page.settles("one", "You said one");
});

test("tool calls are shown", async (t) => {
  const page = await openPage(t, { assistantId: "agent" });
  await page.stream.submit(human("add"));
  await page.settles("add", "", "3", "It is 3");
  const [{ name, input, status }] = page.stream.toolCalls;
  assert.deepEqual([name, input, status], ["add", { a: 1, b: 2 }, "finished"]);
});

test("a question is answered, also after a reload", async (t) => {
  const page = await openPage(t);
  await page.stream.submit(human("ask"));
  await eventually(() => page.stream.interrupt?.value === "What shall I say?");
  const reopened = await openPage(t, { threadId: page.stream.threadId });
  await eventually(() => reopened.stream.getThread()?.interrupts.length);
  await reopened.stream.respond("this");
  for (const each of [reopened, page]) await each.settles("ask", "You said this");
  assert.equal(reopened.stream.interrupt, undefined);
});

test("a reloaded page rejoins its run, and stop cancels one", async (t) => {
  const [page, gate] = [await openPage(t), makeGate()];
  const submitted = page.stream.submit(human(`wait ${gate.path}`));
  await gate.reached();
  const { threadId } = page.stream;
  const reopened = await openPage(t, { threadId });
  await eventually(() => reopened.stream.isLoading);
  gate.open();
  await submitted;
  await reopened.settles(`wait ${gate.path}`, "You said wait");

  let runId;
  const stopping = await openPage(t, { onCreated: (run) => (runId = run.runId) });
  stopping.stream.submit(human(`wait ${makeGate().path}`));
  await eventually(() => runId && stopping.stream.threadId);
  await stopping.stream.stop();
  const status = async () => (await client.runs.get(stopping.stream.threadId, runId)).status;
  await eventually(async () => (await status()) === "interrupted");
});

test("a node's error is shown", async (t) => {
  const page = await openPage(t, { assistantId: "failing" });
  await page.stream.submit({ log: [] });
  await eventually(() => page.stream.error);
  assert.match(page.stream.error.message, /no luck/);
});
