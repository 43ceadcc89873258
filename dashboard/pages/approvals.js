// Tool calls that wait for a person's word.
import { here } from "../core/address.js";
import { call, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed, pageFeed } from "../core/feed.js";
import { visible, words } from "../core/format.js";
import { choices } from "../ui/choices.js";
import { ask } from "../ui/dialog.js";
import { page, panel } from "../ui/panel.js";
import { action, actions, badge, empty, link, name, tenantLink, when } from "../ui/parts.js";
import { footnote } from "../ui/table.js";

/** @import { Tone } from "../ui/parts.js" */
/** @import { Approval } from "../types.js" */

const mostShown = 100;

/** @type {Record<string, Tone>} */
const tones = { pending: "warn", approved: "good", used: "good", denied: "bad" };

/**
 * @param {string} [status]
 * @returns {Promise<{approvals: Approval[], truncated: boolean}>}
 */
const load = (status) => get(["approvals"], { status });

/** For the count in the side bar. */
export const pendingApprovals = new Feed(load, 15_000);

/** @param {Approval} approval */
const argumentsOf = ({ arguments_text: text }) => text !== null && h("pre", { tabindex: "0" }, visible(text));

/**
 * @param {Approval} approval
 * @param {"approve" | "deny"} verdict
 */
function decide(approval, verdict) {
  const may = verdict === "approve" ? " may call " : " may not call ";
  ask(
    {
      title: `${words(verdict)} this call?`,
      text: [
        name(approval.tenant),
        may,
        name(approval.tool),
        " with exactly these arguments:",
        argumentsOf(approval),
      ],
      fields: [{ name: "reason", label: "Reason" }],
      verb: words(verdict),
      danger: verdict === "deny",
    },
    (body) => call("POST", ["approvals", approval.id, verdict], { body }),
  );
}

/** @param {Approval} approval */
function entry(approval) {
  const { status, tenant, key, user, task, decided_by, reason } = approval;
  const isOpen = status === "pending" || status === "approved";
  const origin = [
    ["Asked ", when(approval.requested_at), " by ", tenantLink(tenant)],
    key && [" · key ", name(key)],
    user && [" · user ", name(user)],
    task && [" · task ", link(["tasks", tenant, task], name(task))],
    isOpen && [" · expires ", when(approval.expires_at)],
    decided_by && [" · decided by ", name(decided_by), reason && `: ${visible(reason)}`],
  ];
  const title = h("div", "badges", h("strong", {}, name(approval.tool)), badge(words(status), tones[status]));
  const buttons = actions(
    isOpen && action("Deny", () => decide(approval, "deny"), "danger"),
    status === "pending" && action("Approve", () => decide(approval, "approve"), "primary"),
  );
  return h(
    "li",
    {},
    h("div", "ends", h("div", {}, title, h("div", {}, h("small", {}, origin))), buttons),
    argumentsOf(approval),
  );
}

export function approvalsPage() {
  const { status } = here().query;
  const statuses = ["", "approved", "denied", "all"].map((id) => ({ id, label: words(id || "pending") }));
  return page(
    {
      title: "Approvals",
      note: "Tool calls that need a person's consent.",
      tools: choices("status", statuses),
    },
    panel(
      { title: "Oldest first" },
      pageFeed(() => load(status), 3000),
      ({ approvals, truncated }) => {
        if (approvals.length === 0) {
          return empty(
            "approvals",
            status ? "None" : "Nothing is waiting",
            'A call to a tool with "confirm: true" waits here.',
          );
        }
        const hasMore = truncated || approvals.length > mostShown;
        return [
          h("ul", "entries", approvals.slice(0, mostShown).map(entry)),
          hasMore && footnote("More come after these."),
        ];
      },
    ),
  );
}
