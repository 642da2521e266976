// What a run's stream has told so far: which tasks are running, and the messages being written.

export class LiveRun {
  /** The node, by its id in the picture, of each task that has started and not finished. */
  started = new Map();
  finished = new Set();
  /** `{message, node, task}` by the message's id. `task` is the id of the outermost task. */
  messages = new Map();
  /** Rises with each token. */
  version = 0;

  hear(mode, namespace, data) {
    if (mode === "metadata") {
      // A new attempt runs the unfinished step again from its start.
      this.started.clear();
      this.messages.clear();
    } else if (mode === "tasks") {
      this.#hearTask(namespace, data);
    } else if (mode === "messages") {
      this.#hearToken(...data);
    }
  }

  #hearTask(namespace, { id, name, ...rest }) {
    if ("result" in rest) {
      this.started.delete(id);
      this.finished.add(id);
    } else {
      this.finished.delete(id);
      this.started.set(id, [...nodesIn(namespace), name].join(":"));
    }
  }

  #hearToken(chunk, { langgraph_checkpoint_ns: place = "" }) {
    const namespace = place.split("|");
    const earlier = this.messages.get(chunk.id)?.message;
    this.messages.set(chunk.id, {
      message: chunk.type === "AIMessageChunk" ? extended(earlier, chunk) : chunk,
      node: nodesIn(namespace).join(" › "),
      task: namespace[0].split(":")[1],
    });
    this.version++;
  }
}

/** The nodes in a namespace, without the task ids and the numbers of repeated calls. */
const nodesIn = (namespace) =>
  namespace.filter((part, at) => !(at && /^\d+$/.test(part))).map((part) => part.split(":")[0]);

/** A message with one more chunk. The arguments of its calls are still text. */
function extended(message, chunk) {
  const { content = [], tool_calls = [], additional_kwargs = {} } = message ?? {};
  const blocks = Array.isArray(chunk.content) ? chunk.content : [chunk.content];
  const pieces = blocks.map((each) =>
    typeof each === "string" ? { type: "text", text: each } : each,
  );
  const calls = (chunk.tool_call_chunks ?? []).map((call) => ({ ...call, type: "call" }));
  return {
    type: "ai",
    id: chunk.id,
    content: pieces.reduce(withPiece, content),
    tool_calls: calls.reduce(withPiece, tool_calls),
    additional_kwargs: joined(additional_kwargs, chunk.additional_kwargs),
  };
}

/** A piece continues the part that has its index. Text without an index continues the last text. */
function withPiece(parts, piece) {
  const hasIndex = piece.index != null;
  const at = hasIndex ? parts.findIndex(({ index }) => index === piece.index) : parts.length - 1;
  const continues = at >= 0 && (hasIndex || (piece.type === "text" && parts[at].type === "text"));
  return continues ? parts.with(at, joined(parts[at], piece)) : [...parts, piece];
}

function joined(start, more) {
  const whole = { ...start };
  for (const [name, value] of Object.entries(more ?? {})) {
    const grows = typeof value === "string" && !["type", "id"].includes(name);
    whole[name] = grows ? (whole[name] ?? "") + value : (whole[name] ?? value);
  }
  return whole;
}
