// The headers that let the page in: the server's token, and whatever the app's `auth` asks for.

import { h } from "./dom.js";
import { field, openDialog } from "./forms.js";

const KEPT = `foldgraph credentials ${location.pathname}`;
let asking = null;

export const credentials = () => JSON.parse(sessionStorage.getItem(KEPT) ?? "{}");

export function signOut() {
  sessionStorage.removeItem(KEPT);
  location.hash = "";
  location.reload();
}

/** Ask for what is missing. `attempt(url, headers)` resolves to the server's refusal, or null. */
export const signIn = (attempt) => (asking ??= ask(attempt).finally(() => (asking = null)));

async function ask(attempt) {
  const secret = h("input", { type: "password", autocomplete: "off", required: true });
  async function adopt(url, header, value, complaint) {
    const headers = { ...credentials(), [header]: value };
    const refusal = await attempt(url, headers);
    if (refusal) throw new Error(complaint(refusal));
    sessionStorage.setItem(KEPT, JSON.stringify(headers));
  }

  // `info` is behind the server's token, and not behind the app's `auth`.
  if ((await attempt("info", credentials()))?.status === 401) {
    return openDialog({
      title: "This server needs a token",
      intro: "It is the one given as --token or FOLDGRAPH_TOKEN. Only this tab keeps it.",
      body: field("Token", secret),
      actions: {
        Unlock: () =>
          adopt("info", "x-api-key", secret.value.trim(), () => "That is not the token."),
      },
      cancellable: false,
    });
  }

  const header = h("input", { value: "Authorization", required: true, pattern: "[\\w\\-]+" });
  function enter() {
    const [name, typed] = [header.value.toLowerCase(), secret.value.trim()];
    const value = name === "authorization" && !typed.includes(" ") ? `Bearer ${typed}` : typed;
    return adopt("inspector/user", name, value, ({ message }) => `That was refused: ${message}`);
  }
  return openDialog({
    title: "Sign in",
    intro: "Give what this server's auth handler expects of any client. Only this tab keeps it.",
    body: [
      field("Credential", secret),
      field("Header", header, "in Authorization, a bare token is sent as a Bearer token"),
    ],
    actions: { "Sign in": enter },
    cancellable: false,
  });
}
