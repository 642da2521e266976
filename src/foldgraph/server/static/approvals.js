// Approving, editing or rejecting the tool calls that an agent asks about.
//
// A request is first read as a list of reviews. Each has a call's `name`, `args` and `description`,
// and the decisions that are `allowed` for it. Three kinds of request are known.

import { h } from "./dom.js";
import { codeArea, field, textArea } from "./forms.js";
import { asJson, isRecord, parseTyped, pretty } from "./json.js";
import { drawText, drawValue } from "./value.js";

const LABELS = { reject: "Reject", respond: "Respond", edit: "Edit", approve: "Approve" };

/** The `body` and `actions` of the form, or null if the interrupt is no such request. */
export function approvalForm(value, schema, answer) {
  const request = batched(value) ?? perCall(value, schema) ?? humanInterrupt(value);
  if (!request?.reviews.every(({ name, allowed }) => typeof name === "string" && allowed.length))
    return null;
  const cards = request.reviews.map(reviewCard);
  const send = (types, attempt) =>
    answer(request.reply(cards.map((card, at) => card.decision(types[at]))), attempt);
  return cards.length === 1 ? single(cards[0], send) : several(cards, send);
}

/** Each button decides at once, but for Edit, which first opens the arguments. */
function single(card, send) {
  const actions = card.types.map((type) => [
    LABELS[type],
    (attempt) => {
      if (type === "edit") return card.edit();
      return send([type === "approve" && card.isEdited() ? "edit" : type], attempt);
    },
  ]);
  if (card.types.includes("edit") && !card.types.includes("approve"))
    actions.push(["Approve as edited", (attempt) => send(["edit"], attempt)]);
  return { body: card.element, actions: Object.fromEntries(actions) };
}

/** Each call gets a choice, and they are sent together. */
function several(cards, send) {
  const groups = cards.map((card) => {
    const name = `decision ${cards.indexOf(card)}`;
    const choice = (type) => {
      const onchange = () => card.edit(type === "edit");
      const input = h("input", { type: "radio", name, value: type, required: true, onchange });
      return h("label", { class: "check" }, input, LABELS[type]);
    };
    const choices = card.types.toReversed().map(choice);
    return card.element.appendChild(h("div", { class: "choices", role: "radiogroup" }, choices));
  });
  const chosen = () => groups.map((group) => group.querySelector(":checked").value);
  return {
    body: cards.map((card) => card.element),
    actions: { "Send decisions": (attempt) => send(chosen(), attempt) },
  };
}

function reviewCard({ name, args, description, allowed, takesReason = true }) {
  const types = Object.keys(LABELS).filter((type) => allowed.includes(type));
  const original = pretty(asJson(args ?? {}));
  const editor = codeArea(original, Math.min(12, original.split("\n").length));
  const [shown, editing] = [drawValue(args ?? {}, 3), field("Arguments", editor, "JSON")];
  const uses = [takesReason && "reject", "respond"].filter((type) => types.includes(type));
  const placeholder = `A message for the model, if you ${uses.join(" or ")}`;
  const note = textArea("Message", { placeholder });
  editing.hidden = true;

  function edit(isEditing = true) {
    [shown.hidden, editing.hidden] = [isEditing, !isEditing];
    if (isEditing) editor.focus();
  }

  function decision(type) {
    if (type === "approve") return { type };
    if (type === "edit") {
      const edited = parseTyped(editor.value, "Arguments");
      if (!isRecord(edited)) throw new Error("The arguments must be a JSON object.");
      return { type, edited_action: { name, args: edited } };
    }
    if (type === "respond" && !note.value) throw new Error("Write the message to respond with.");
    return note.value ? { type, message: note.value } : { type };
  }

  // The middleware's own description only repeats the tool and its arguments.
  const told = typeof description === "string" ? description.split(`\n\nTool: ${name}\n`)[0] : "";
  const element = h(
    "div",
    { class: "review" },
    told !== "" && h("p", { class: "lead", dir: "auto" }, drawText(told)),
    h("div", { class: "call" }, h("code", {}, `→ ${name}`), shown, editing),
    uses.length > 0 && note,
  );
  return { element, types, edit, decision, isEdited: () => editor.value !== original };
}

/** `HumanInTheLoopMiddleware`, asking about all the calls of a turn. */
function batched(value) {
  const { action_requests: requests, review_configs: configs } = value ?? {};
  if (!Array.isArray(requests) || !Array.isArray(configs) || !requests.length) return null;
  const reviews = requests.map((request) => {
    const { allowed_decisions } = configs.find((each) => each?.action_name === request?.name) ?? {};
    return { ...request, allowed: [asJson(allowed_decisions) ?? []].flat() };
  });
  return { reviews, reply: (decisions) => ({ decisions }) };
}

/** The same, asking about one call. The schema of the answer names the decisions. */
function perCall(value, schema) {
  if (value?.type !== "tool_approval" || !schema) return null;
  const allowed = Object.keys(schema.discriminator?.mapping ?? {});
  const only = schema.properties?.type?.const;
  return { reviews: [{ ...value, allowed: only ? [only] : allowed }], reply: ([one]) => one };
}

/** A `HumanInterrupt` of `prebuilt.interrupt`, or a list of them. The answer is a list. */
function humanInterrupt(value) {
  const requests = [value].flat();
  if (!requests.length || !requests.every((each) => each?.action_request && each.config))
    return null;
  const flags = { approve: "accept", edit: "edit", reject: "ignore", respond: "respond" };
  const reviews = requests.map(({ action_request: { action, args }, config, description }) => {
    const allowed = Object.keys(flags).filter((type) => config[`allow_${flags[type]}`]);
    return { name: action, args, description, allowed, takesReason: false };
  });
  function response({ type, message, edited_action: edited }) {
    if (type === "edit") return { type, args: { action: edited.name, args: edited.args } };
    return type === "respond"
      ? { type: "response", args: message }
      : { type: flags[type], args: null };
  }
  return { reviews, reply: (decisions) => decisions.map(response) };
}
