// The frame around every page: navigation, search, and word of the gateway's state.
import { addressOf } from "./core/address.js";
import { ApiError, messageOf } from "./core/api.js";
import { h, patch } from "./core/dom.js";
import { clockSeconds, count, words } from "./core/format.js";
import { live } from "./core/live.js";
import { signOut } from "./core/session.js";
import { pendingApprovals } from "./pages/approvals.js";
import { searchBox } from "./ui/choices.js";
import { icon } from "./ui/icons.js";
import { badge } from "./ui/parts.js";
import { switchTheme } from "./ui/theme.js";

/** @import { IconName } from "./ui/icons.js" */
/** @import { Tone } from "./ui/parts.js" */

/** @type {[heading: string, pages: IconName[]][]} */
const menu = [
  ["", ["overview", "traffic", "spend", "refusals"]],
  ["Look up", ["tenants", "requests", "tasks"]],
  ["Govern", ["approvals", "risk", "keys", "audit"]],
];

/** @returns {{tone: Tone, label: string, notice?: string}} */
function condition() {
  const { value, error } = live;
  if (error) {
    const isDown = !(error instanceof ApiError) || error.status !== 503;
    const age = value ? ` What you see is from ${clockSeconds(value.time)} UTC.` : "";
    return {
      tone: "bad",
      label: isDown ? "Offline" : "Store down",
      notice: `${messageOf(error)}${age} Trying again.`,
    };
  }
  if (!value) return { tone: "plain", label: "Connecting" };
  if (!value.store_healthy)
    return {
      tone: "bad",
      label: "Store down",
      notice: "The store is failing, so requests may be refused.",
    };
  if (value.draining)
    return { tone: "warn", label: "Draining", notice: "The gateway is stopping, and takes no new requests." };
  return { tone: "good", label: value.may_change ? "Live" : "Live, read-only" };
}

/**
 * @param {IconName} picture
 * @param {string} label
 * @param {() => void} onclick
 */
const iconButton = (picture, label, onclick) =>
  h(
    "button",
    { type: "button", class: "icon-button", title: label, "aria-label": label, onclick },
    icon(picture),
  );

/** @param {string} text */
function find(text) {
  if (text)
    location.assign(
      /^req_\w+$/.test(text) ? addressOf(["requests", text]) : addressOf(["tenants"], { search: text }),
    );
}

const status = h("div", "status");
const notices = h("div", { class: "notices", role: "status" });
const pendingCount = h("span");

const links = menu.map(([heading, pages]) => [
  heading && h("h2", {}, heading),
  pages.map((id) => h("a", { href: `#/${id}` }, icon(id), words(id), id === "approvals" && pendingCount)),
]);
const nav = h("nav", { "aria-label": "Pages" }, links);

export const main = h("main");

export const shell = h(
  "div",
  "shell",
  h(
    "button",
    { type: "button", class: "skip button", onclick: () => main.querySelector("h1")?.focus() },
    "Skip to content",
  ),
  h(
    "aside",
    "side",
    h(
      "div",
      {},
      h(
        "div",
        "brand",
        h("img", { src: "dashboard/icon.svg", alt: "", width: "24", height: "24" }),
        "tokenweir",
      ),
      searchBox("Tenant or request", find, { id: "find", shortcut: "/" }),
      nav,
      h(
        "footer",
        {},
        status,
        iconButton("theme", "Switch theme", switchTheme),
        iconButton("leave", "Sign out", signOut),
      ),
    ),
  ),
  h("div", {}, notices, main),
);

/** @param {string} id */
export function markCurrent(id) {
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${id}` ? "page" : null;
}

live.listen(() => {
  const { tone, label, notice } = condition();
  patch(status, [h("i", tone), label]);
  patch(notices, notice && h("div", `notice ${tone}`, icon("warning"), notice));
});

pendingApprovals.listen(() => {
  const { approvals = [], truncated } = pendingApprovals.value ?? {};
  patch(
    pendingCount,
    approvals.length > 0 && badge(count(approvals.length) + (truncated ? "+" : ""), "warn"),
  );
});

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  const box = document.getElementById("find");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !(box instanceof HTMLInputElement))
    return;
  event.preventDefault();
  box.focus();
  box.select();
});
