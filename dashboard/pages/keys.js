import { here } from "../core/address.js";
import { plural } from "../core/format.js";
import { createKeyButton, keysFeed, keysTable } from "../sections/keys.js";
import { filterBox, pager } from "../ui/choices.js";
import { page, panel } from "../ui/panel.js";

export function keysPage() {
  const { tenant, after } = here().query;
  return page(
    {
      title: "Keys",
      note: "A secret is shown once, when it is made.",
      tools: [filterBox("tenant", "Exact tenant"), createKeyButton(tenant)],
    },
    panel({ title: "By tenant" }, keysFeed({ tenant, after, limit: 50 }), ({ keys, total, next }) => [
      keysTable(keys, true),
      total > 0 && pager(next, plural(total, "key")),
    ]),
  );
}
