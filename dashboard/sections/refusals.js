// Who was refused, and why.
import { addressOf } from "../core/address.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { count, words } from "../core/format.js";
import { usage } from "../core/usage.js";
import { panel } from "../ui/panel.js";
import { bar, empty } from "../ui/parts.js";
import { footnote } from "../ui/table.js";
import { limitText, parseLimit } from "./limits.js";
import { during } from "./usage.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Range } from "../core/usage.js" */

/** @type {Record<string, string>} */
const causes = {
  context_length_exceeded: "Prompt too long",
  insufficient_quota: "Cap reached",
  invalid_api_key: "Unknown key",
  rate_limit_exceeded: "Rate limited",
  request_exceeds_limit: "Too large for a limit",
  server_is_overloaded: "No capacity",
  unbounded_request: "Cost has no bound",
};

/**
 * @param {string} errorCode
 * @param {string} [limit]
 */
export function causeText(errorCode, limit = "") {
  const { scope, meter } = parseLimit(limit);
  return scope === "tenant" && meter === "queue" ? "Queue full" : (causes[errorCode] ?? words(errorCode));
}

/**
 * @param {{span: number, tools?: Child}} frame
 * @param {Range} range
 * @param {{tenant?: string, most: number}} scope
 */
export function causesPanel(frame, range, { tenant, most }) {
  const query = {
    tenant,
    group_by: "error_code,limit_name",
    having: "error_code",
    sort: "refused",
    limit: most,
  };
  const heading = { title: "Refusals by cause", note: words(during(range)), ...frame };
  return panel(
    heading,
    pageFeed(() => usage(range, query)),
    (report) => {
      if (report.refused === 0) return empty("approvals", `Nothing was refused ${during(range)}`);
      const groups = report.groups.filter((group) => group.refused > 0);
      const rows = groups.map(({ error_code, limit_name, refused }) => {
        const href = addressOf(["requests"], { outcome: "refused", tenant, error_code, limit_name });
        const cause = h("a", { href }, h("strong", {}, causeText(error_code, limit_name)));
        return h(
          "li",
          {},
          h("div", "ends", cause, h("span", {}, count(refused))),
          bar({ share: refused / report.refused, tone: "bad" }),
          h("small", {}, limit_name ? limitText(limit_name) : error_code),
        );
      });
      const rest = groups.reduce((left, group) => left - group.refused, report.refused);
      return [h("ul", "rows", rows), rest > 0 && footnote(`${count(rest)} more had other causes.`)];
    },
  );
}
