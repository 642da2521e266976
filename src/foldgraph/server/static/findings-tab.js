// The mistakes that a thread's runs were warned of, and those that `graph.check()` found.

import { badge, card, h, notice, section } from "./dom.js";
import { count, stepName } from "./format.js";
import { link } from "./selection.js";

export function findingsTab({ report, report_error: error, thread, warnings }) {
  const findings = report?.findings ?? [];
  const read = "The check read this graph's schemas and edges, and the source of its nodes.";
  const content = [
    warnings.length > 0 &&
      section(
        `${count(warnings.length, "warning")} from this thread's runs`,
        warnings.map((each) => drawWarning(each, thread.data.byId.get(each.step))),
      ),
    findings.length > 0 &&
      section(`${count(findings.length, "finding")} in the code`, findings.map(drawFinding)),
    !report && notice("The code was not checked", error ?? "Its graph is not served here."),
    report &&
      !findings.length &&
      !warnings.length &&
      notice("No mistakes found", read, about(thread)),
  ];
  return { content };
}

function about(thread) {
  if (!thread?.data) return "Choose a thread to see the warnings of its runs too.";
  if (thread.data.run) return "The server's runs of this thread gave no warning.";
  return "Warnings are kept only for the server's own runs, and this thread has had none.";
}

/** A warning, with a link to its `step` if that is given. */
export const drawWarning = ({ name, message, node }, step) =>
  drawMistake(
    [badge("warning", "waiting"), h("code", {}, name)],
    [
      node,
      step && h("a", { href: link({ step: step.id, tab: null, call: null }) }, stepName(step)),
    ],
    message,
  );

const drawFinding = ({ name, severity, message, file, line, node, subgraph }) =>
  drawMistake(
    [badge(severity, severity === "error" ? "bad" : "waiting"), h("code", {}, name)],
    [[subgraph, node].filter(Boolean).join("/")],
    message,
    h("code", { class: "faint" }, `${file}:${line}`),
  );

const drawMistake = (title, [node, step], message, place) =>
  card(
    [title, h("span", { class: "spacer" }), h("span", { class: "faint" }, node), step],
    h("div", { class: "padded finding" }, h("p", {}, message), place),
  );
