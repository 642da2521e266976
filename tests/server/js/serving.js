// The server is started by tests/server/test_javascript.py.
import { existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@langchain/langgraph-sdk";

export const apiUrl = process.env.FOLDGRAPH_URL;
if (!apiUrl) throw new Error("Run these with `pytest tests/server/test_javascript.py`.");

export const client = new Client({ apiUrl, apiKey: null });

export async function eventually(look) {
  const deadline = Date.now() + 20_000;
  while (!(await look())) {
    if (Date.now() > deadline) throw new Error(`It never happened: ${look}`);
    await sleep(10);
  }
}

export function makeGate() {
  const path = mkdtempSync(join(process.env.FOLDGRAPH_SCRATCH, "gate"));
  return {
    path,
    open: () => writeFileSync(join(path, "open"), ""),
    reached: () => eventually(() => existsSync(join(path, "arrivals"))),
  };
}

export async function all(stream) {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
}
