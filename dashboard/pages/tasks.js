// Agents' tasks, and the tree of calls that each has made.
import { here } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { compact, count, duration, iso, moment, plural, usd } from "../core/format.js";
import { chosenRange, startOfLast } from "../core/usage.js";
import { capRows } from "../sections/limits.js";
import { costText, outcomeBadge, requestLink, tokensText } from "../sections/requests.js";
import { during } from "../sections/usage.js";
import { filterBox, rangeChoices } from "../ui/choices.js";
import { page, panel, stat } from "../ui/panel.js";
import { badge, empty, link, muted, name, nothing, tenantLink, when } from "../ui/parts.js";
import { footnote, table } from "../ui/table.js";

/** @import { CallNode, Task, TaskSummary, UsageRecord } from "../types.js" */
/** @typedef {{call: UsageRecord, depth: number}} CallRow */

const deepestIndent = 8;

export function tasksPage() {
  const range = chosenRange();
  const { tenant } = here().query;
  /** @type {() => Promise<{tasks: TaskSummary[], truncated: boolean}>} */
  const load = () => get(["tasks"], { tenant, from: iso(startOfLast(range.days)) });
  return page(
    {
      title: "Tasks",
      note: "Agent runs, each with a budget of its own.",
      tools: [filterBox("tenant", "Exact tenant"), rangeChoices()],
    },
    panel({ title: "Latest activity first" }, pageFeed(load, 10_000), ({ tasks, truncated }) => [
      table(
        tasks,
        [
          ["Task", (task) => link(["tasks", task.tenant, task.task], name(task.task))],
          ["Tenant", (task) => tenantLink(task.tenant)],
          ["Last call", (task) => muted(when(task.last_call))],
          ["Admitted", (task) => count(task.requests), "number"],
          ["Refused", (task) => (task.refused ? badge(count(task.refused), "bad") : nothing()), "number"],
          ["Tool calls", (task) => (task.tool_calls ? count(task.tool_calls) : nothing()), "number"],
          ["Tokens", (task) => compact(task.input_tokens + task.output_tokens), "number"],
          ["Spend", (task) => usd(task.cost_usd), "number"],
        ],
        empty(
          "tasks",
          `No tasks ${during(range)}`,
          "A client names its task in the x-tokenweir-task header.",
        ),
      ),
      truncated && footnote(`The latest ${tasks.length}. Name a tenant to see others.`),
    ]),
  );
}

/**
 * @param {CallNode[]} nodes
 * @returns {CallRow[]}
 */
const flattened = (nodes, depth = 0) =>
  nodes.flatMap(({ call, children }) => [{ call, depth }, ...flattened(children, depth + 1)]);

/** @param {CallRow} row */
function branch({ call, depth }) {
  const attributes = {
    class: depth ? "branch child" : "branch",
    style: `--depth: ${Math.min(depth, deepestIndent)}`,
  };
  return h("span", attributes, call.tool && muted("Tool "), name(call.tool ?? call.model));
}

/** @param {Task} task */
const callTree = (task) => [
  table(
    flattened(task.calls),
    [
      ["Call", branch],
      ["Request", ({ call }) => requestLink(call)],
      ["Subtask", ({ call }) => name(call.task?.slice(task.task.length + 1))],
      ["Outcome", ({ call }) => outcomeBadge(call)],
      ["Tokens in / out", ({ call }) => tokensText(call), "number"],
      ["Charged", ({ call }) => costText(call), "number"],
    ],
    empty("tasks", "No calls are on record"),
  ),
  task.truncated && footnote("It made more calls than are shown. The totals count them all."),
];

/** @param {Task} task */
const budget = ({ limits }) =>
  limits.length
    ? capRows(limits, 0, "meter")
    : empty("spend", "No live budget", "It has expired, or its tenant has no per_task.");

/**
 * @param {string} tenant
 * @param {string} id
 */
export function taskPage(tenant, id) {
  const feed = pageFeed(() => /** @type {Promise<Task>} */ (get(["tasks", tenant, id])));
  return page(
    { title: name(id), above: [link(["tasks"], "Tasks"), " / ", tenantLink(tenant)] },
    stat("Spend", feed, (task) => [
      usd(task.cost_usd),
      `${compact(task.input_tokens + task.output_tokens)} tokens`,
    ]),
    stat("Admitted", feed, (task) => [count(task.requests), `${count(task.refused)} refused`]),
    stat("Tool calls", feed, (task) => [count(task.tool_calls), plural(task.tool_units, "unit")]),
    stat("Lasted", feed, ({ started, last_call }) => [
      duration(Date.parse(last_call) - Date.parse(started)),
      `From ${moment(started)} UTC`,
    ]),
    panel({ title: "Calls", note: "Each under the call that led to it", span: 8 }, feed, callTree),
    panel({ title: "Budget", span: 4 }, feed, budget),
  );
}
