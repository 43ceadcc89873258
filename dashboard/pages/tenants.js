import { here } from "../core/address.js";
import { get } from "../core/api.js";
import { pageFeed } from "../core/feed.js";
import { count, plural } from "../core/format.js";
import { chosenRange } from "../core/usage.js";
import { spendersPanel } from "../sections/usage.js";
import { filterBox, pager, rangeChoices } from "../ui/choices.js";
import { page, panel } from "../ui/panel.js";
import { badge, empty, muted, name, tenantLink } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Paged, TenantSummary } from "../types.js" */

/** @type {Record<string, string>} */
const sources = { file: "The file", api: "The admin API", "file+api": "The file and the admin API" };

/** @param {TenantSummary} tenant */
export function standing({ blocked, problem }) {
  if (blocked) return badge("Blocked", "bad");
  return problem ? badge("Invalid", "bad") : badge("Active", "good");
}

export function tenantsPage() {
  const { search, after } = here().query;
  /** @type {() => Promise<Paged & {tenants: TenantSummary[]}>} */
  const load = () => get(["tenants"], { search, after, limit: 50 });
  const whenEmpty = () =>
    search
      ? empty("search", "No listed tenant matches", [
          "One that only a JWT names is not listed. Try its page: ",
          tenantLink(search),
        ])
      : empty(
          "tenants",
          "No tenants yet",
          "List them in the configuration, or add them through the admin API.",
        );
  const isPlain = !search && !after;
  return page(
    {
      title: "Tenants",
      note: "Everyone who may call the gateway.",
      tools: [filterBox("search", "Search by name"), isPlain && rangeChoices()],
    },
    isPlain && spendersPanel({ title: "Top tenants" }, chosenRange(), "tenant"),
    panel(
      { title: search ? "Matches" : "All tenants" },
      pageFeed(load, 15_000),
      ({ tenants, total, next }) => [
        table(
          tenants,
          [
            ["Tenant", (tenant) => tenantLink(tenant.name)],
            ["Status", standing],
            ["Tier", (tenant) => name(tenant.tier)],
            ["Defined by", (tenant) => muted(sources[tenant.source] ?? tenant.source)],
            ["Keys", (tenant) => count(tenant.keys), "number"],
          ],
          whenEmpty(),
        ),
        total > 0 && pager(next, plural(total, "tenant")),
      ],
    ),
  );
}
