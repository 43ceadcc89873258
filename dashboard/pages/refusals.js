import { get } from "../core/api.js";
import { pageFeed } from "../core/feed.js";
import { count, iso, percent, usd } from "../core/format.js";
import { chosenRange, newestRecords, startOfLast, top } from "../core/usage.js";
import { limitText } from "../sections/limits.js";
import { causesPanel } from "../sections/refusals.js";
import { recordsTable } from "../sections/requests.js";
import { during, historyFeed, historyPanel, refused } from "../sections/usage.js";
import { rangeChoices, seeAll } from "../ui/choices.js";
import { page, panel } from "../ui/panel.js";
import { bar, empty, tenantLink } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Range } from "../core/usage.js" */
/** @import { Usage } from "../types.js" */

/** @param {Range} range */
function tenantsPanel(range) {
  const feed = pageFeed(() => top(range, "tenant", { sort: "refused" }), 10_000);
  return panel({ title: "Who is refused", note: `The top ten ${during(range)}`, span: 6 }, feed, (report) =>
    table(
      report.groups.filter((group) => group.refused > 0),
      [
        ["Tenant", (group) => tenantLink(group.tenant)],
        ["Share of refusals", (group) => bar({ share: group.refused / report.refused, tone: "bad" }), "wide"],
        ["Refused", (group) => count(group.refused), "number"],
        ["Of its requests", (group) => percent(group.refused / (group.refused + group.requests)), "number"],
      ],
      empty("approvals", `No tenant was refused ${during(range)}`),
    ),
  );
}

/** @param {Range} range */
function shadowPanel(range) {
  const load = () =>
    /** @type {Promise<Usage>} */ (get(["shadow"], { from: iso(startOfLast(range.days)), limit: 10 }));
  const frame = { title: "Shadow limits", note: "What they would have refused", span: 6 };
  return panel(frame, pageFeed(load, 10_000), ({ groups }) =>
    table(
      groups,
      [
        ["Tenant", (group) => tenantLink(group.tenant)],
        ["Limit", (group) => limitText(group.shadow_limit), "wide"],
        ["Requests", (group) => count(group.requests), "number"],
        ["Their cost", (group) => usd(group.cost_usd), "number"],
      ],
      empty(
        "refusals",
        "No shadow refusals",
        'Give a limit "mode: shadow" to try it out without refusing anyone.',
      ),
    ),
  );
}

export function refusalsPage() {
  const range = chosenRange();
  const latest = pageFeed(() => newestRecords({ outcome: "refused", limit: 10 }));
  return page(
    {
      title: "Refusals",
      note: "Requests that were turned away before any work started.",
      tools: rangeChoices(),
    },
    historyPanel({ title: "Refused", span: 7 }, historyFeed(range), range, [refused]),
    causesPanel({ span: 5 }, range, { most: 8 }),
    tenantsPanel(range),
    shadowPanel(range),
    panel({ title: "Latest refusals", tools: seeAll("#/requests?outcome=refused") }, latest, ({ records }) =>
      recordsTable(records),
    ),
  );
}
