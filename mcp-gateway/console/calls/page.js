// The latest calls, denials and admin changes.

import { overview, serverNames } from "../feeds.js";
import { rememberQuery } from "../route.js";
import { h, patch } from "../ui/dom.js";
import { button, empty, pageHead } from "../ui/parts.js";
import { dropdown, searchBox, segments, serverChoices, walk } from "../ui/pickers.js";
import { recordsFeed, recordsTable } from "./records.js";

/** @import { AuditRecord } from "../api.js" */

const LIMIT = 200;
/** @type {[string, string][]} */
const KINDS = [
  ["call", "Calls"],
  ["denial", "Denials"],
  ["admin", "Admin changes"],
];

/** @type {import("../route.js").Page} */
export function callsPage(root, { query }, signal) {
  const filter = {
    q: query.get("q") ?? "",
    kind: query.get("kind") ?? "call",
    server: query.get("server") ?? "",
  };
  const records = recordsFeed(() => ({ limit: LIMIT, kind: filter.kind, server: filter.server }));
  /** @type {AuditRecord[] | undefined} What is shown while the list is paused. */
  let held;
  const narrow = (/** @type {Partial<typeof filter>} */ change) => {
    rememberQuery(Object.assign(filter, change));
    if (change.q === undefined) {
      held = undefined;
      records.refresh();
    } else {
      draw();
    }
  };
  const pause = button("Pause", () => {
    held = held ? undefined : records.value;
    draw();
  });
  const servers = dropdown("Server", (server) => narrow({ server }));
  const filters = [
    searchBox("Filter by name, user or outcome", filter.q, (q) => narrow({ q })),
    servers.element,
    segments("Kind", KINDS, filter.kind, (kind) => narrow({ kind })),
  ];
  const rows = h("div");
  root.append(
    pageHead("Calls", `The latest ${LIMIT} that this process has seen.`, pause),
    h("div.card", { onkeydown: walk }, h("div.filters", {}, filters), rows),
  );

  const draw = () => {
    const words = filter.q.toLowerCase().split(/\s+/);
    const value = (held ?? records.value)?.filter((record) => {
      const { action, target, server, user, thread, outcome } = record;
      const text = [action, target, server, user, thread, outcome].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const none =
      filter.q || filter.server
        ? empty("search", "Nothing matches", "Change the filter to see more.")
        : empty("calls", "Nothing yet", "Each one appears here as it ends.");
    patch(pause, held ? "Resume" : "Pause");
    patch(rows, recordsTable({ value, error: records.error }, none));
  };
  records.watch(signal, draw);
  overview.watch(signal, () => servers.offer(serverChoices(serverNames()), filter.server));
}
