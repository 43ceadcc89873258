// Abuse scores, their reasons, and operators' overrides.
import { call, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { count, visible, words } from "../core/format.js";
import { ask } from "../ui/dialog.js";
import { panel } from "../ui/panel.js";
import { action, actions, badge, empty, muted, name, tenantLink, when } from "../ui/parts.js";
import { footnote } from "../ui/table.js";

/** @import { Risk, RiskSubject } from "../types.js" */

const tones = /** @type {const} */ ({ normal: "plain", flagged: "warn", throttle: "bad", block: "bad" });

const policies = {
  off: "Abuse detection is off.",
  observe: "Scores are only observed: nobody is throttled or blocked unless you override.",
  throttle: "High scores are throttled.",
  block: "High scores are throttled, and the highest are blocked.",
};

/** @param {RiskSubject} subject */
const who = ({ tenant, key }) => [key && ["the key ", name(key), " of "], name(tenant)];

/** @param {RiskSubject} subject */
function override(subject) {
  ask(
    {
      title: "Override the score",
      text: ["This applies at once to ", who(subject), ", whatever its score."],
      fields: [
        {
          name: "response",
          label: "Response",
          choices: ["allow", "throttle", "block"].map((id) => [id, words(id)]),
        },
        { name: "duration", label: "For how long, such as 24h", value: "24h" },
        { name: "reason", label: "Reason", required: true },
      ],
      verb: "Override",
    },
    (values) =>
      call("PUT", ["risk", subject.tenant, "override"], {
        body: { ...values, key: subject.key ?? undefined },
      }),
  );
}

/** @param {RiskSubject} subject */
function clearOverride(subject) {
  ask(
    {
      title: "Clear the override",
      text: ["The score will decide for ", who(subject), " again."],
      verb: "Clear",
    },
    () => call("DELETE", ["risk", subject.tenant, "override"], { query: { key: subject.key ?? undefined } }),
  );
}

/** @param {RiskSubject} subject */
function responseBadge({ response, requests_per_minute }) {
  if (response === "throttle")
    return badge(`Throttled to ${count(requests_per_minute ?? 0)} a minute`, "warn");
  return response === "block" && badge("Blocked", "bad");
}

/** @param {RiskSubject} subject */
function entry(subject) {
  const { score, level, tenant, key, reasons, override: set } = subject;
  const title = h(
    "div",
    "badges",
    h("strong", {}, tenantLink(tenant)),
    key && [muted("key"), name(key)],
    responseBadge(subject),
  );
  const lines = reasons.map(({ points, text }) => h("li", {}, visible(text), h("small", {}, ` +${points}`)));
  const note = set && [
    badge(`Override: ${set.response}`, "violet"),
    muted([
      " by ",
      name(set.actor),
      set.expires && [", ends ", when(set.expires)],
      `: ${visible(set.reason)}`,
    ]),
  ];
  return h(
    "li",
    "scored",
    h("span", { class: `score ${tones[level]}`, title: "Score, out of 100" }, count(score)),
    h("div", {}, title, h("ul", "reasons", lines, note && h("li", {}, note))),
    actions(
      set && action("Clear", () => clearOverride(subject)),
      action("Override", () => override(subject)),
    ),
  );
}

/**
 * @param {{title: string, span?: number}} frame
 * @param {string} [tenant]
 */
export function riskPanel(frame, tenant) {
  const feed = pageFeed(() => /** @type {Promise<Risk>} */ (get(["risk"], { tenant })));
  return panel(
    { ...frame, note: "Out of 100; flagged from 30" },
    feed,
    ({ action: policy, subjects, total }) => {
      if (subjects.length === 0) return empty("risk", "Nothing suspicious", policies[policy]);
      const rest = total > subjects.length ? `The highest ${subjects.length} of ${count(total)}. ` : "";
      return [h("ul", "entries", subjects.map(entry)), footnote(rest + policies[policy])];
    },
  );
}
