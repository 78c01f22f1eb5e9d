// Connecting the gateway's own account at a server that uses OAuth.

import { api, segment } from "../api.js";
import { overview } from "../feeds.js";
import { field, form, Mistake, textInput } from "../forms/field.js";
import { confirmThen, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { button, submitButton } from "../ui/parts.js";
import { toast } from "../ui/toast.js";

/** @param {string} name */
export async function connectAccount(name) {
  const path = `servers/${segment(name)}`;
  const { url } = await api("POST", `${path}/login`);
  const link = { href: url, target: "_blank", rel: "noopener noreferrer" };
  const code = textInput({ class: "mono short", autocomplete: "one-time-code" });
  const steps = h(
    "ol.steps",
    {},
    h("li", {}, h("a", link, "Open the sign-in page"), " in a new tab, and sign in there."),
    h("li", {}, field("Enter the code that its last page shows", code)),
  );
  openDialog(`Sign in to ${name}`, (close) => {
    const submit = async () => {
      if (!code.value.trim()) {
        throw new Mistake(code, "Enter the code.");
      }
      await api("POST", `${path}/confirm`, { body: { code: code.value.trim() } });
      close();
      toast(`Signed in to ${name}`);
      await overview.refresh();
    };
    const note = h("p.hint", {}, "This is the gateway's own account. Other users connect theirs.");
    return form(submit, [steps, note], [button("Cancel", close), submitButton("Connect")]);
  });
}

/** @param {string} name */
export function disconnectAccount(name) {
  const consequence = "The gateway forgets its tokens for this server, until you sign in again.";
  confirmThen(`Disconnect the account at ${name}?`, consequence, "Disconnect", async () => {
    await api("POST", `servers/${segment(name)}/logout`);
    toast("The account is disconnected");
    await overview.refresh();
  });
}
