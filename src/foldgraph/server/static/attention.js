// What the thread needs from a person now: an answer, a retry, a push, or a way to stop it.

import { path, post } from "./api.js";
import { form } from "./dialog.js";
import { byId, fill, h } from "./dom.js";
import { parseTyped } from "./json.js";
import { continueRun } from "./runs.js";
import { drawRich, drawText, drawValue } from "./value.js";

/** Half-typed answers by their question's id, which outlast answering another question. */
const drafts = new Map();
let drawn = "";

export function showAttention(view) {
  const { status, run, tasks = [] } = view.thread?.data ?? {};
  const signature = JSON.stringify([view.thread?.id, status, run, status !== "busy" && tasks]);
  if (signature === drawn) return;
  drawn = signature;
  fill(byId("attention"), status && banners(view, status, run, tasks));
}

const banner = (tone, title, content, actions) =>
  h(
    "section",
    { class: `banner ${tone} ${content ? "" : "brief"}` },
    h("h3", {}, title),
    form({ body: content, actions }),
  );

function banners(view, status, run, tasks) {
  if (status === "busy") {
    const cancel = () =>
      post(path`threads/${view.thread.id}/runs/${run.id}/cancel`).then(view.refresh);
    return banner("busy", run?.cancelled ? "Cancelling…" : "Running", null, {
      "Cancel run": cancel,
    });
  }
  const questions = new Map();
  for (const { node, asks } of tasks) {
    for (const ask of asks) if (!questions.has(ask.id)) questions.set(ask.id, { node, ...ask });
  }
  const asking = [...questions.values()].map((question) => drawQuestion(view, question));
  const resume = () => continueRun(view);
  if (status === "error" && run?.error) {
    const node = tasks.find((task) => task.failed)?.node;
    const told = h("pre", {}, drawText(`${run.error.error}: ${run.error.message}`));
    return [
      banner(
        "bad",
        node ? `${node} failed` : "The run failed",
        told,
        tasks.length ? { Retry: resume } : {},
      ),
      asking,
    ];
  }
  if (asking.length || !tasks.length) return asking;
  const next = [...new Set(tasks.map((task) => task.node))].join(", ");
  return banner("waiting", `${run?.cancelled ? "Cancelled" : "Paused"} before ${next}`, null, {
    Continue: resume,
  });
}

function drawQuestion(view, { node, id, value, response_schema: schema }) {
  const answer = (given) => continueRun(view, { command: { resume: { [id]: given } } });
  const asked =
    typeof value === "string" ? h("p", { class: "question" }, drawText(value)) : drawRich(value);
  const title = `${node} is waiting for an answer`;
  if (schema?.type === "boolean") {
    return banner("waiting", title, asked, { No: () => answer(false), Yes: () => answer(true) });
  }
  const input = h(
    "textarea",
    {
      rows: 1,
      "aria-label": "Answer",
      placeholder: "Your answer",
      oninput: () => drafts.set(id, input.value),
    },
    drafts.get(id),
  );
  const asText = { "Answer as text": () => answer(input.value) };
  const asJson = { "Answer as JSON": () => answer(parseTyped(input.value, "The answer")) };
  const wantsText = !schema || schema.type === "string";
  return banner(
    "waiting",
    title,
    [asked, schema ? drawValue(schema, 0, "expects") : null, input],
    wantsText ? { ...asJson, ...asText } : { ...asText, ...asJson },
  );
}
