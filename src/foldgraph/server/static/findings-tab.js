// What `graph.check()` found.

import { badge, card, h, notice, section } from "./dom.js";
import { count } from "./format.js";

export function findingsTab({ report, reportError }) {
  if (reportError) throw reportError;
  if (!report.findings.length) {
    return notice(
      "No mistakes found",
      "The check read this graph's schemas and edges, and the source of its nodes.",
    );
  }
  return section(count(report.findings.length, "finding"), report.findings.map(drawFinding));
}

const drawFinding = ({ name, severity, message, file, line, node, subgraph }) =>
  card(
    [
      badge(severity, severity === "error" ? "bad" : "waiting"),
      h("code", {}, name),
      h("span", { class: "spacer" }),
      h("span", { class: "faint" }, [subgraph, node].filter(Boolean).join("/")),
    ],
    h(
      "div",
      { class: "padded finding" },
      h("p", {}, message),
      h("code", { class: "faint" }, `${file}:${line}`),
    ),
  );
