// The timeline's lines: the main one, and a side line for each fork and each call of a subgraph.

const MOST_LANES = 6;

/** The line of each step, and all lines as `{first, last, from, lane, tone}` in rows. */
export function lanes(steps) {
  const rows = new Map(steps.map((step, row) => [step.id, row]));
  const heirs = new Map();
  for (const step of steps) {
    if (step.current || !heirs.has(step.parent_id)) heirs.set(step.parent_id, step);
  }
  const [lines, lineOf, newest] = [[], [], new Map()];
  steps.forEach((step, row) => {
    const parent = rows.get(step.parent_id);
    let line = heirs.get(step.parent_id) === step && lineOf[parent];
    if (!line) {
      const isInner = step.namespace !== steps[0].namespace;
      const tone = !step.current ? "abandoned" : isInner ? "inner" : "main";
      lines.push((line = { first: row, from: parent ?? callerRow(step, newest), tone }));
    }
    line.last = row;
    lineOf.push(line);
    newest.set(step.namespace, row);
  });
  const takenUntil = [Infinity];
  for (const line of lines.toSorted((a, b) => (a.from ?? a.first) - (b.from ?? b.first))) {
    const free = takenUntil.findIndex((row) => row < (line.from ?? line.first));
    const lane = line.tone === "main" ? 0 : free < 0 ? takenUntil.length : free;
    if (lane) takenUntil[lane] = line.last;
    line.lane = Math.min(lane, MOST_LANES - 1);
  }
  return { lines, lineOf, width: Math.min(takenUntil.length, MOST_LANES) };
}

function callerRow(step, newest) {
  const parts = step.namespace ? step.namespace.split("|") : [];
  while (parts.pop() !== undefined) {
    if (newest.has(parts.join("|"))) return newest.get(parts.join("|"));
  }
}
