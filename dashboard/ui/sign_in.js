import { ApiError, call, messageOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { signIn } from "../core/session.js";

/** @param {() => void} done */
export function signInForm(done) {
  const box = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const fault = h("p", { class: "fault", role: "alert" });
  const form = h(
    "form",
    "card",
    h("img", { src: "dashboard/icon.svg", alt: "", width: "40", height: "40" }),
    h("h1", {}, "Sign in to tokenweir"),
    h(
      "p",
      "muted",
      "Use the admin token from your configuration, or the read-only one. It stays in this tab.",
    ),
    // For password managers, which file a password under a name.
    h("input", { hidden: true, value: "admin", autocomplete: "username" }),
    h("label", "field", h("span", {}, "Admin token"), box),
    fault,
    h("button", "button primary", "Sign in"),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    const bearer = box.value.trim();
    try {
      await call("GET", ["live"], { bearer });
    } catch (error) {
      const status = error instanceof ApiError ? error.status : 0;
      // A 503 comes only after the token was taken, and the dashboard is wanted most when the store is down.
      if (status !== 503) {
        fault.textContent = status === 401 ? "The gateway does not know that token." : messageOf(error);
        return box.select();
      }
    }
    signIn(bearer);
    done();
  };
  return h("main", "sign-in", form);
}
