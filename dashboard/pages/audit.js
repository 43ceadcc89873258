import { here } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { moment, visible } from "../core/format.js";
import { filterBox, pager } from "../ui/choices.js";
import { page, panel } from "../ui/panel.js";
import { code, empty, muted, name, nothing, tenantLink } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Audit } from "../types.js" */

/** @param {object} details */
function detailsText(details) {
  const pairs = Object.entries(details).flatMap(([field, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return value === null ? [] : h("span", {}, muted(`${visible(field)} `), name(text));
  });
  return h("div", "pairs", pairs);
}

export function auditPage() {
  const { tenant, after } = here().query;
  const feed = pageFeed(
    () => /** @type {Promise<Audit>} */ (get(["audit"], { tenant, after, limit: 50 })),
    10_000,
  );
  return page(
    {
      title: "Audit",
      note: "Every change that operators have made.",
      tools: filterBox("tenant", "Exact tenant"),
    },
    panel({ title: "Newest first" }, feed, ({ entries, next }) => [
      table(
        entries,
        [
          ["Time (UTC)", (entry) => h("span", "muted figures", moment(entry.time))],
          ["Actor", (entry) => name(entry.actor)],
          ["Action", (entry) => code(entry.action)],
          ["Tenant", (entry) => (entry.tenant ? tenantLink(entry.tenant) : nothing())],
          ["Details", (entry) => detailsText(entry.details), "wide"],
        ],
        empty("audit", "No changes", "New keys, blocks, approvals and overrides are recorded here."),
      ),
      pager(next),
    ]),
  );
}
