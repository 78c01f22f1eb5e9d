// Settings to copy into a client.

import { segment } from "../api.js";
import { about, overview, serverNames } from "../feeds.js";
import { codeBlock } from "../ui/code.js";
import { h, patch } from "../ui/dom.js";
import { notice, pageHead, pending, section } from "../ui/parts.js";
import { dropdown, segments } from "../ui/pickers.js";
import { CLIENTS, TOKEN } from "./clients.js";

/** @type {import("../route.js").Page} */
export function connectPage(root, _, signal) {
  let [path, client] = ["mcp", CLIENTS[0]];
  const reach = dropdown("What the client reaches", (chosen) => {
    path = chosen;
    draw();
  });
  /** @type {[string, string][]} */
  const names = CLIENTS.map(({ name }) => [name, name]);
  const clients = segments("Client", names, client.name, (chosen) => {
    client = CLIENTS.find(({ name }) => name === chosen) ?? client;
    draw();
  });
  const [endpoint, settings] = [h("div.stack.padded"), h("div.stack")];
  root.append(
    pageHead("Connect", "Give a client one address, and it has every server."),
    section("Endpoint", reach.element, endpoint),
    section("Client", null, h("div.stack.padded", {}, h("div", {}, clients), settings)),
  );

  const draw = () => {
    if (!about.value) {
      return patch(endpoint, pending(about.error, "the address"));
    }
    const { public_url, needs_token, groups } = about.value;
    const url = new URL(path, public_url ? `${public_url}/` : location.href).href;
    /** @type {(kind: string, label: string) => (name: string) => [string, string]} */
    const choice = (kind, label) => (name) => [`mcp/${kind}/${segment(name)}`, `${label} ${name}`];
    const parts = [
      ...groups.map(choice("groups", "The group")),
      ...serverNames().map(choice("servers", "Only")),
    ];
    reach.offer([["mcp", "Every server"], ...parts], path);
    const advice =
      `Use an API key or a JWT from gateway.auth, as ${TOKEN} or where the snippet asks for it. ` +
      "The admin key opens no MCP endpoint.";
    patch(
      endpoint,
      codeBlock("the URL", url),
      needs_token && notice("info", "Clients need a token", null, h("p", {}, advice)),
    );
    const snippet = codeBlock("the snippet", client.snippet(url, needs_token));
    patch(settings, h("p.muted", {}, client.place), snippet);
  };
  about.watch(signal, draw);
  overview.watch(signal, draw);
}
