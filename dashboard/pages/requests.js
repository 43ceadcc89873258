import { here, hereWith } from "../core/address.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { replicaCaveat } from "../core/live.js";
import { newestRecords } from "../core/usage.js";
import { recordsTable } from "../sections/requests.js";
import { choices, filterBox, pager } from "../ui/choices.js";
import { page, panel } from "../ui/panel.js";
import { code } from "../ui/parts.js";

const outcomes = [
  { id: "", label: "All" },
  { id: "completed", label: "Completed" },
  { id: "refused", label: "Refused" },
  { id: "upstream_error", label: "Upstream errors" },
  { id: "client_left", label: "Abandoned" },
];

export function requestsPage() {
  const { tenant, outcome, error_code, limit_name, after } = here().query;
  const feed = pageFeed(
    () => newestRecords({ tenant, outcome, error_code, limit_name, after, limit: 50 }),
    15_000,
  );
  const cause = limit_name ?? error_code;
  const anyCause = hereWith({ error_code: "", limit_name: "", after: "" });
  const advice =
    tenant || outcome || cause
      ? "None matches these filters."
      : "Each appears here within a second of its end.";
  return page(
    {
      title: "Requests",
      note: `One row for each attempt or refusal, never a prompt or an answer.${replicaCaveat()}`,
      tools: [filterBox("tenant", "Exact tenant"), choices("outcome", outcomes)],
    },
    panel(
      {
        title: "Newest first",
        note: cause && ["Only those with the cause ", code(cause)],
        tools: cause && h("a", { class: "more", href: anyCause }, "Show every cause"),
      },
      feed,
      ({ records, next }) => [recordsTable(records, { advice }), pager(next)],
    ),
  );
}
