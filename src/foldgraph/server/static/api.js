// Requests to the server. Paths are relative, so that the page works under any prefix.

import { openDialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { parseResponse } from "./json.js";

const TOKEN = `foldgraph token ${location.pathname}`;
let askingForToken = null;

/** A template tag that escapes what is put into a path. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const stepPath = ({ thread, step }) => path`inspector/threads/${thread.id}/steps/${step.id}`;

export function get(url, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return request(given.size ? `${url}?${given}` : url).then(json);
}

export const post = (url, body = {}) =>
  request(url, { method: "POST", body: JSON.stringify(body) }).then(json);

/** The server-sent events at `url`. `EventSource` would do, but it cannot send a token. */
export async function* events(url, signal) {
  const response = await request(url, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const line = (name) => block.split("\n").find((each) => each.startsWith(name));
      const [name, data] = [line("event: "), line("data: ")];
      if (name && data) yield { name: name.slice(7), data: JSON.parse(data.slice(6)) };
    }
  }
}

const json = async (response) => parseResponse((await response.text()) || "null");

async function request(url, options = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const response = await send(url, options, token);
    if (response.ok) return response;
    if (response.status !== 401) {
      const told = await response.json().catch(() => ({}));
      const message = told.detail ?? `The server answered with status ${response.status}.`;
      throw Object.assign(new Error(message), { status: response.status });
    }
    if (token === sessionStorage.getItem(TOKEN)) await (askingForToken ??= askForToken());
  }
}

async function send(url, options, token) {
  const headers = { "content-type": "application/json" };
  // A header holds bytes, and the server compares them with the token's UTF-8.
  if (token) headers["x-api-key"] = String.fromCharCode(...new TextEncoder().encode(token));
  try {
    return await fetch(url, { ...options, headers, cache: "no-store" });
  } catch {
    throw new Error("The server cannot be reached.");
  }
}

async function askForToken() {
  const input = h("input", { type: "password", autocomplete: "off", required: true });
  async function unlock() {
    const token = input.value.trim();
    if ((await send("info", {}, token)).status === 401) throw new Error("That is not the token.");
    sessionStorage.setItem(TOKEN, token);
  }
  await openDialog({
    title: "This server needs a token",
    intro: "It is the one given as --token or FOLDGRAPH_TOKEN. Only this tab keeps it.",
    body: field("Token", input),
    actions: { Unlock: unlock },
    cancellable: false,
  });
  askingForToken = null;
}
