// Requests to the server. Paths are relative, so that the page works under any prefix.

import { credentials, signIn } from "./sign-in.js";

/** A template tag that escapes what is put into a path. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const threadPath = (id) => path`inspector/threads/${id}`;

export const stepPath = (thread, id) => threadPath(thread.id) + path`/steps/${id}`;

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

const json = async (response) => JSON.parse((await response.text()) || "null");

/** Throws an error with the response's `status`, which it lacks if there was no response. */
export async function request(url, options = {}) {
  for (;;) {
    const sent = credentials();
    const response = await send(url, options, sent);
    if (response.ok) return response;
    // An app's `auth` may turn a stranger away with either status.
    const isStranger =
      response.status === 401 || (response.status === 403 && url === "inspector/user");
    if (!isStranger) throw await refusal(response);
    if (JSON.stringify(sent) === JSON.stringify(credentials())) await signIn(tryHeaders);
  }
}

async function tryHeaders(url, headers) {
  const response = await send(url, {}, headers);
  return response.ok ? null : refusal(response);
}

async function refusal(response) {
  const { detail } = await response.json().catch(() => ({}));
  const message =
    typeof detail === "string" ? detail : `The server answered with status ${response.status}.`;
  return Object.assign(new Error(message), { status: response.status });
}

async function send(url, options, given) {
  // A header holds bytes, and the server reads them as UTF-8.
  const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
  const headers = Object.entries(given).map(([name, text]) => [name, asBytes(text)]);
  headers.push(["content-type", "application/json"]);
  try {
    return await fetch(url, { ...options, headers, cache: "no-store" });
  } catch {
    throw new Error("The server cannot be reached.");
  }
}
