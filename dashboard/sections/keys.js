// API keys: listing, making, rotating and revoking.
import { call, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { words } from "../core/format.js";
import { ask, showSecret } from "../ui/dialog.js";
import {
  action,
  actions,
  badge,
  code,
  empty,
  muted,
  name,
  nothing,
  stacked,
  tenantLink,
  when,
} from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import { Query } from "../core/api.js" */
/** @import { Tone } from "../ui/parts.js" */
/** @import { Key, Paged } from "../types.js" */

/** @type {Record<string, Tone>} */
const tones = { active: "good", blocked: "bad", invalid: "bad" };

/** @param {Query} query */
export const keysFeed = (query) =>
  pageFeed(() => /** @type {Promise<Paged & {keys: Key[]}>} */ (get(["keys"], query)), 10_000);

/** @param {string} [tenant] */
export const createKeyButton = (tenant) =>
  action(
    "Create key",
    () =>
      ask(
        {
          title: "Create a key",
          text: "It works at once, under its tenant's limits.",
          fields: [
            { name: "tenant", label: "Tenant", value: tenant, required: true },
            { name: "name", label: "Name", required: true },
            { name: "project", label: "Project" },
            { name: "user", label: "User" },
            { name: "expires", label: "Expiry date, as YYYY-MM-DD" },
          ],
          verb: "Create",
        },
        async (body) => showSecret((await call("POST", ["keys"], { body })).secret),
      ),
    "primary",
  );

/** @param {Key} key */
function rotate(key) {
  ask(
    {
      title: "Rotate this key?",
      text: [
        "The key ",
        name(key.name),
        " of ",
        name(key.tenant),
        " gets a new secret, and keeps what it has used.",
      ],
      fields: [{ name: "overlap", label: "How long the old secret still works, such as 1h" }],
      verb: "Rotate",
    },
    async (body) => showSecret((await call("POST", ["keys", key.id, "rotate"], { body })).secret),
  );
}

/** @param {Key} key */
function revoke(key) {
  const text = [
    "The key ",
    name(key.name),
    " of ",
    name(key.tenant),
    " stops working at once. This cannot be undone.",
  ];
  ask({ title: "Revoke this key?", text, verb: "Revoke", danger: true }, () =>
    call("DELETE", ["keys", key.id]),
  );
}

/** @param {Key} key */
const buttons = (key) =>
  key.status !== "revoked" &&
  actions(
    action("Rotate", () => rotate(key)),
    action("Revoke", () => revoke(key), "danger"),
  );

/**
 * @param {Key[]} keys
 * @param {boolean} withTenant
 */
export const keysTable = (keys, withTenant) =>
  table(
    keys,
    [
      ["Key", (key) => h("strong", {}, name(key.name))],
      withTenant && ["Tenant", (key) => tenantLink(key.tenant)],
      ["Secret", (key) => (key.hint ? code(`…${key.hint}`) : nothing())],
      [
        "Status",
        (key) => stacked(badge(words(key.status), tones[key.status]), key.problem && name(key.problem)),
      ],
      ["Project", (key) => name(key.project)],
      ["User", (key) => name(key.user)],
      ["Made", (key) => muted(key.created_at ? when(key.created_at) : "In the file")],
      ["Expires", (key) => muted(key.expires ? when(key.expires) : "Never")],
      ["Actions", buttons, "number"],
    ],
    empty("keys", "No keys", "Create one here, or list them in the configuration."),
  );
