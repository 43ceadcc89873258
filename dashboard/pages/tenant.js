// All about one tenant.
import { addressOf } from "../core/address.js";
import { call, get, isMissing, messageOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { count, visible } from "../core/format.js";
import { live } from "../core/live.js";
import { chosenRange, newestRecords } from "../core/usage.js";
import { createKeyButton, keysFeed, keysTable } from "../sections/keys.js";
import { causesPanel } from "../sections/refusals.js";
import { recordsTable } from "../sections/requests.js";
import { riskPanel } from "../sections/risk.js";
import { capsPanel, forecastPanel, spendFeed, spendStat } from "../sections/spend.js";
import {
  admitted,
  historyFeed,
  historyPanel,
  refused,
  requestStats,
  spendersPanel,
} from "../sections/usage.js";
import { rangeChoices, seeAll } from "../ui/choices.js";
import { ask } from "../ui/dialog.js";
import { follow, page, panel, stat } from "../ui/panel.js";
import { action, actions, link, name, when } from "../ui/parts.js";
import { footnote } from "../ui/table.js";
import { standing } from "./tenants.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Tone } from "../ui/parts.js" */
/** @import { Block, Increase, Tenant } from "../types.js" */

/** @param {string} tenant */
function block(tenant) {
  ask(
    {
      title: "Block this tenant?",
      text: ["Every new request from ", name(tenant), " will be refused."],
      fields: [
        { name: "reason", label: "Reason", required: true },
        { name: "duration", label: "For how long, such as 1h" },
      ],
      verb: "Block",
      danger: true,
    },
    (values) => call("POST", ["blocks"], { body: { ...values, tenant } }),
  );
}

/**
 * @param {Tone} tone
 * @param {Child} text
 * @param {Child} [button]
 */
const callout = (tone, text, button) => h("div", `callout ${tone}`, h("p", {}, text), button);

/** @param {Partial<Record<"project" | "key" | "user" | "model", string | null>>} target */
function targetText({ project, key, user, model }) {
  const [kind, value] = Object.entries({ project, key, user, model }).find(([, given]) => given) ?? [];
  return value ? [`the ${kind} `, name(value)] : "this tenant";
}

/** @param {Block} entry */
function blockNotice(entry) {
  const unblock = () =>
    ask({ title: "Lift this block?", text: ["It is on ", targetText(entry), "."], verb: "Unblock" }, () =>
      call("DELETE", ["blocks", entry.id]),
    );
  const text = [
    "A block on ",
    targetText(entry),
    ", by ",
    name(entry.actor),
    entry.expires && [", ending ", when(entry.expires)],
  ];
  return callout("bad", [text, `: ${visible(entry.reason)}`], action("Unblock", unblock));
}

/** @param {Increase} increase */
function increaseNotice(increase) {
  const amounts = Object.entries(increase.add).map(
    ([meter, amount]) => `${meter} +${typeof amount === "string" ? amount : JSON.stringify(amount)}`,
  );
  return callout("accent", [
    [
      `A temporary increase (${amounts.join(", ")}) for `,
      targetText(increase),
      " ends ",
      when(increase.expires),
    ],
    [". Asked for by ", name(increase.requested_by), ", approved by ", name(increase.approved_by)],
    `: ${visible(increase.reason)}`,
  ]);
}

/** @param {Tenant} tenant */
const notices = ({ problem, blocks, increases }) => [
  problem && callout("bad", `Its requests are refused: ${visible(problem)}`),
  blocks.map(blockNotice),
  increases.map(increaseNotice),
];

/** @param {unknown} error */
function unknownNotice(error) {
  return callout(
    "plain",
    isMissing(error) ? "No such tenant is known now. Any past usage is shown below." : messageOf(error),
  );
}

/** @param {string} tenant */
const loadStat = (tenant) =>
  stat("Running now", live, ({ tenants, active_tenants }) => {
    const load = tenants.find((one) => one.tenant === tenant);
    if (!load && active_tenants > tenants.length) return ["–", `Not among the ${tenants.length} busiest`];
    return [count(load?.in_flight ?? 0), `${count(load?.waiting ?? 0)} waiting`];
  });

/** @param {string} tenant */
export function tenantPage(tenant) {
  const range = chosenRange();
  const about = pageFeed(() => /** @type {Promise<Tenant>} */ (get(["tenants", tenant])), 10_000);
  const spend = spendFeed(tenant);
  const history = historyFeed(range, tenant);
  const latest = pageFeed(() => newestRecords({ tenant, limit: 8 }));
  const only = (/** @type {string} */ section) => addressOf([section], { tenant });
  const summary = (/** @type {Tenant} */ known) => [
    standing(known),
    known.tier && h("span", {}, "On the tier ", name(known.tier)),
  ];
  const blockButton = (/** @type {Tenant} */ known) =>
    !known.blocked && action("Block", () => block(tenant), "danger");
  return page(
    {
      title: name(tenant),
      above: link(["tenants"], "Tenants"),
      note: follow(h("span", "badges"), about, summary, () => undefined),
      tools: [
        rangeChoices(),
        h("a", { class: "button", href: only("tasks") }, "Tasks"),
        h("a", { class: "button", href: only("audit") }, "Audit"),
        follow(h("div", "slot"), about, blockButton, () => undefined),
      ],
    },
    follow(h("div", "callouts"), about, notices, unknownNotice),
    spendStat(spend),
    loadStat(tenant),
    requestStats(history, range),
    forecastPanel(spend, 7),
    capsPanel(spend, { title: "Limits", note: "With those of its projects, keys and users", span: 5 }, 12),
    historyPanel({ title: "Requests", span: 7 }, history, range, [admitted, refused]),
    causesPanel({ span: 5 }, range, { tenant, most: 4 }),
    spendersPanel({ title: "Models", span: 6 }, range, "model", tenant),
    spendersPanel({ title: "Users", span: 6 }, range, "user", tenant),
    riskPanel({ title: "Risk" }, tenant),
    panel(
      { title: "Keys", tools: actions(seeAll(only("keys")), createKeyButton(tenant)) },
      keysFeed({ tenant, limit: 10 }),
      ({ keys, total }) => [
        keysTable(keys, false),
        total > keys.length && footnote(`The first ${keys.length} of ${count(total)}.`),
      ],
    ),
    panel({ title: "Latest requests", tools: seeAll(only("requests")) }, latest, ({ records }) =>
      recordsTable(records, { withTenant: false }),
    ),
  );
}
