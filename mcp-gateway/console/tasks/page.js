// Every user's tasks, newest first.

import { api, queryString } from "../api.js";
import { Feed, overview, serverNames } from "../feeds.js";
import { hrefOf, rememberQuery } from "../route.js";
import { h, patch } from "../ui/dom.js";
import { ago } from "../ui/format.js";
import { empty, pageHead, pending } from "../ui/parts.js";
import { dropdown, segments, serverChoices } from "../ui/pickers.js";
import { listItem, pager, split } from "../ui/split.js";
import { showTask, taskBadge } from "./detail.js";

/** @import { OwnedTask } from "../api.js" */

const PAGE = 100;
/** @type {[string, string][]} */
const VIEWS = [
  ["", "All"],
  ["active", "Unfinished"],
];

/** @type {import("../route.js").Page} */
export function tasksPage(root, route, signal) {
  const filter = { view: route.query.get("view") ?? "", server: route.query.get("server") ?? "" };
  /** @type {string[]} The last task of each page before this one. */
  let earlier = [];
  /** @type {Feed<OwnedTask[]>} */
  const tasks = new Feed(2, () => {
    const [active_only, after] = [filter.view === "active", earlier.at(-1)];
    const query = queryString({ limit: PAGE, active_only, server: filter.server, after });
    return api("GET", `tasks${query}`);
  });
  const turnTo = async (/** @type {string[]} */ pages) => {
    earlier = pages;
    await tasks.refresh();
    list.scrollTo(0, 0);
  };
  const narrow = (/** @type {Partial<typeof filter>} */ change) => {
    rememberQuery(Object.assign(filter, change));
    turnTo([]);
  };
  const servers = dropdown("Server", (server) => narrow({ server }));
  const views = segments("Show", VIEWS, filter.view, (view) => narrow({ view }));
  const filters = [views, servers.element];
  const { element, list, followFrom, isChosen } = split(signal, filters, (pane, id, visit) =>
    showTask(pane, id, tasks, visit),
  );
  root.append(pageHead("Tasks", "Long jobs that the gateway follows for its users."), element);

  const item = (/** @type {OwnedTask} */ task) =>
    listItem(
      { key: task.task_id, href: hrefOf("tasks", task.task_id), isChosen: isChosen(task.task_id) },
      h("strong.clipped", {}, task.task_name),
      taskBadge(task),
      [
        h("bdi", {}, task.server_name),
        " · ",
        h("bdi", {}, task.user_id),
        " · ",
        ago(task.created_at),
      ],
    );
  const draw = () => {
    const { value, error } = tasks;
    if (!value) {
      return patch(list, pending(error, "the tasks"));
    }
    const last = value[PAGE - 1]?.task_id;
    const pages = pager(
      `Page ${earlier.length + 1}`,
      earlier.length > 0 && (() => turnTo(earlier.slice(0, -1))),
      Boolean(last) && (() => turnTo([...earlier, last])),
    );
    const advice = "A call to a tool in background_tools or task_toolsets becomes a task.";
    const items = value.length > 0 ? value.map(item) : empty("tasks", "No tasks", advice);
    patch(list, error ? pending(error, "the tasks") : items, pages);
  };
  tasks.watch(signal, draw);
  overview.watch(signal, () => servers.offer(serverChoices(serverNames()), filter.server));
  return followFrom(route, filter, draw);
}
