// The dialogs that add and edit a server.

import { entries } from "../feeds.js";
import { field, form, Mistake, textInput } from "../forms/field.js";
import { formOrJson } from "../forms/modes.js";
import { isObject } from "../json.js";
import { hrefOf } from "../route.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { button, submitButton } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { changeConfig } from "./changes.js";
import { entryForm } from "./entry.js";

/** @import { Entry } from "../api.js" */

const LIST_KEYS = ["mcpServers", "mcp_servers", "servers"];

export function addServer() {
  const name = textInput({ placeholder: "wiki" });
  const hint = 'One entry, or a whole {"mcpServers": …} block from a server\'s instructions.';
  // The form shows one server, so a pasted block gives up its wrapping.
  const unwrapped = (/** @type {Entry} */ value = {}) => {
    const [only, ...others] = Object.entries(listIn(value) ?? {});
    if (!only || others.length > 0 || !isObject(only[1])) {
      return value;
    }
    name.value ||= only[0];
    return only[1];
  };
  const editor = formOrJson("Entry", {}, (value) => entryForm(unwrapped(value)), hint);

  openDialog("Add a server", (close) => {
    const submit = async () => {
      const draft = unwrapped(editor.read(false));
      if (!listIn(draft) && !name.value.trim()) {
        throw new Mistake(name, "Give it a name.");
      }
      const servers = listIn(draft) ?? { [name.value.trim()]: unwrapped(editor.read(true)) };
      await changeConfig("POST", "config/servers", { mcp_servers: servers }, servers);
      close();
      const names = Object.keys(servers);
      toast(`Added ${names.length === 1 ? names[0] : count(names.length, "server")}`);
      location.hash = hrefOf("servers", names.length === 1 ? names[0] : "");
    };
    const fields = [field("Name", name, "Its tools' names will begin with this."), editor.element];
    return form(submit, fields, [button("Cancel", close), submitButton("Add")]);
  });
}

/** @param {string} name */
export async function editServer(name) {
  await entries.refresh();
  const shown = entries.value?.get(name);
  if (entries.error || !shown) {
    throw entries.error ?? new Error("This server is no longer in the config file");
  }
  // Blank defaults would bury the entry. They go back as they came, which changes nothing.
  const part = (/** @type {boolean} */ blank) =>
    Object.fromEntries(Object.entries(shown).filter(([, value]) => isBlank(value) === blank));
  const editor = formOrJson("Entry", part(false), (value) => entryForm(value ?? {}));

  openDialog(`Edit ${name}`, (close) => {
    const submit = async () => {
      const edited = editor.read(true);
      const body = { server_name: name, server: { ...edited, ...part(true), ...edited } };
      await changeConfig("PUT", "config/server", body, { [name]: edited });
      close();
      toast(`Saved ${name}`);
    };
    const note = h("p.hint", {}, "Secrets are shown as ***. Leave one as it is to keep it.");
    return form(submit, [editor.element, note], [button("Cancel", close), submitButton("Save")]);
  });
}

/**
 * @param {Entry} value
 * @returns {Record<string, unknown> | undefined}
 */
function listIn(value) {
  return LIST_KEYS.map((key) => value[key]).find(isObject);
}

/** @param {unknown} value */
function isBlank(value) {
  return ["null", '""', "[]", "{}"].includes(JSON.stringify(value));
}
