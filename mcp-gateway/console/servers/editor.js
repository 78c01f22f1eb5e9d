// The dialogs that add and edit a server.

import { api } from "../api.js";
import { field, form, Mistake, textInput } from "../forms/field.js";
import { formOrJson } from "../forms/modes.js";
import { MASK } from "../forms/pairs.js";
import { isObject, pretty } from "../json.js";
import { hrefOf } from "../route.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { button, notice, submitButton } from "../ui/parts.js";
import { toast } from "../ui/toast.js";
import { changeConfig, currentEntries } from "./changes.js";
import { entryForm } from "./entry.js";

/**
 * @import { Entry } from "../api.js"
 * @typedef {{obstacle: string | null, commands: string[]}} Rules
 */

export async function addServer() {
  /** @type {Rules} */
  const rules = await api("GET", "console/editing");
  const name = textInput({ placeholder: "wiki" });
  let pastedName = "";
  const parse = async (/** @type {string} */ text) => {
    const { entry, servers } = await parsed(text);
    const [only, ...others] = Object.entries(servers ?? {});
    if (!only || others.length > 0) {
      return entry ?? { mcpServers: servers };
    }
    // A name that was typed stays, and one that came with an earlier paste does not.
    name.value = ["", pastedName].includes(name.value) ? only[0] : name.value;
    pastedName = only[0];
    return only[1];
  };
  const makeForm = (/** @type {Entry} */ value = {}) => {
    if (value.mcpServers) {
      throw new Error(
        `The form shows one server, and this has ${Object.keys(value.mcpServers).length}.`,
      );
    }
    return entryForm(value, `From here: ${rules.commands.join(", ")}.`);
  };
  const hint = "One entry, or a block from a server's instructions or from another config file.";
  const editor = formOrJson("Entry", {}, makeForm, { hint, parse });

  openDialog("Add a server", (close) => {
    const submit = async () => {
      await editor.settle();
      const several = editor.read(false).mcpServers;
      if (!several && !name.value.trim()) {
        throw new Mistake(name, "Give it a name.");
      }
      const servers = several ?? { [name.value.trim()]: editor.read(true) };
      await changeConfig("POST", "config/servers", {
        body: { mcp_servers: servers },
        forFile: servers,
      });
      close();
      const names = Object.keys(servers);
      toast(`Added ${names.length === 1 ? names[0] : count(names.length, "server")}`);
      location.hash = hrefOf("servers", names.length === 1 ? names[0] : "");
    };
    const fields = [field("Name", name, "Its tools' names will begin with this."), editor.element];
    return form(
      submit,
      [obstacleNotice(rules), ...fields],
      [button("Cancel", close), submitButton("Add")],
    );
  });
}

/** @param {string} name */
export async function editServer(name) {
  const [from, rules] = await Promise.all([currentEntries(), api("GET", "console/editing")]);
  const shown = from.servers.get(name);
  if (!shown) {
    throw new Error("This server is no longer in the config file");
  }
  // Blank defaults would bury the entry. They go back as they came, which changes nothing.
  const part = (/** @type {boolean} */ blank) =>
    Object.fromEntries(Object.entries(shown).filter(([, value]) => isBlank(value) === blank));
  const parse = async (/** @type {string} */ text) => {
    const { entry, servers } = await parsed(text);
    const found = entry ? [entry] : Object.values(servers);
    return found.length === 1 ? found[0] : Promise.reject(new Error("This must be one server."));
  };
  const allowed = `From here: ${rules.commands.join(", ")}.`;
  const commandHint =
    shown.command && !rules.commands.includes(shown.command)
      ? `${allowed} This one keeps running if you leave its command, its arguments, the names of ` +
        "its variables, and those that load code, such as PYTHONPATH. Change those in the file."
      : allowed;
  const makeForm = (/** @type {Entry} */ value = {}) => entryForm(value, commandHint);
  const editor = formOrJson("Entry", part(false), makeForm, { hint: "", parse });

  openDialog(`Edit ${name}`, (close) => {
    const submit = async () => {
      await editor.settle();
      const edited = editor.read(true);
      const body = { server_name: name, server: { ...edited, ...part(true), ...edited } };
      const forFile = { [name]: changesIn(part(false), edited) };
      await changeConfig("PUT", "config/server", { body, forFile, about: { name, from } });
      close();
      toast(`Saved ${name}`);
    };
    const note = h("p.hint", {}, "Secrets are shown as ***. Leave one as it is to keep it.");
    const fields = [obstacleNotice(rules), editor.element, note];
    return form(submit, fields, [button("Cancel", close), submitButton("Save")]);
  });
}

/**
 * @param {string} text
 * @returns {Promise<{entry?: Entry, servers: Record<string, Entry>}>}
 */
function parsed(text) {
  return api("POST", "console/parse", { body: { text }, isExact: true });
}

/** @param {Rules} rules */
function obstacleNotice({ obstacle }) {
  const advice = h("p", {}, "You can still fill this in, and get the text to put in the file.");
  return obstacle && notice("warn", "Nothing can be saved from here", obstacle, advice);
}

/**
 * The keys that differ, with null for one that is gone. A value with a mask in it is not given, since in
 * the file it would take the place of the secret.
 * @param {Entry} before
 * @param {Entry} after
 * @returns {Entry}
 */
function changesIn(before, after) {
  const keys = [...new Set([...Object.keys(after), ...Object.keys(before)])];
  const changed = keys.filter((key) => pretty(before[key]) !== pretty(after[key]));
  const changes = changed.map((key) => [
    key,
    isObject(before[key]) && isObject(after[key])
      ? changesIn(before[key], after[key])
      : (after[key] ?? null),
  ]);
  const hidden = "(make this change by hand, since the value holds a secret)";
  return Object.fromEntries(
    changes.map(([key, value]) => [key, pretty(value).includes(MASK) ? hidden : value]),
  );
}

/** @param {unknown} value */
function isBlank(value) {
  return ["null", '""', "[]", "{}"].includes(JSON.stringify(value));
}
