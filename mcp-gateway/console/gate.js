// The page for someone who is not signed in.

import { field, form, Mistake, textInput } from "./forms/field.js";
import { HttpError } from "./http.js";
import { signInWith } from "./session.js";
import { h } from "./ui/dom.js";
import { brand, notice, submitButton } from "./ui/parts.js";

/**
 * @param {string} [reason] Why it is shown.
 * @returns {Promise<void>} Settles once a key is accepted.
 */
export function showGate(reason) {
  const key = textInput({ type: "password", autocomplete: "current-password" });
  const wrongKey = () => new Mistake(key, "The gateway does not know this key.");
  return new Promise((resolve) => {
    const submit = async () => {
      if (!/^[ -~]+$/.test(key.value.trim())) {
        throw key.value ? wrongKey() : new Mistake(key, "Paste the key.");
      }
      await signInWith(key.value.trim()).catch((error) => {
        throw error instanceof HttpError && error.status === 401 ? wrongKey() : error;
      });
      resolve();
    };
    const advice = h(
      "p.hint",
      {},
      "The key is ",
      h("code", {}, "MCP_GATEWAY_ADMIN_KEY"),
      ", or the file ",
      h("code", {}, "admin.key"),
      " in the data directory. It is kept in this tab only. On a terminal, ",
      h("code", {}, "mcp-gateway serve"),
      " prints a link that needs no key.",
    );
    const card = h(
      "div.card.stack",
      {},
      h("h1", {}, "Sign in to the console"),
      reason && notice("warn", `${reason}.`),
      form(submit, [field("Admin key", key)], [submitButton("Sign in")]),
      advice,
    );
    document.title = "Sign in · mcp-gateway";
    document.body.replaceChildren(h("main.gate", {}, brand(), card));
    key.focus();
  });
}
