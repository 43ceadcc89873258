// Signs in, and shows the page that the address names.
import { here } from "./core/address.js";
import { nodesOf } from "./core/dom.js";
import { leavePage } from "./core/feed.js";
import { words } from "./core/format.js";
import { forgetLive, live, mayChange } from "./core/live.js";
import { takeTokenFromAddress, token } from "./core/session.js";
import { approvalsPage, pendingApprovals } from "./pages/approvals.js";
import { auditPage } from "./pages/audit.js";
import { keysPage } from "./pages/keys.js";
import { overviewPage } from "./pages/overview.js";
import { refusalsPage } from "./pages/refusals.js";
import { requestPage } from "./pages/request.js";
import { requestsPage } from "./pages/requests.js";
import { riskPage } from "./pages/risk.js";
import { spendPage } from "./pages/spend.js";
import { taskPage, tasksPage } from "./pages/tasks.js";
import { tenantPage } from "./pages/tenant.js";
import { tenantsPage } from "./pages/tenants.js";
import { trafficPage } from "./pages/traffic.js";
import { main, markCurrent, shell } from "./shell.js";
import { page } from "./ui/panel.js";
import { link } from "./ui/parts.js";
import { signInForm } from "./ui/sign_in.js";
import { applyTheme } from "./ui/theme.js";

/** @type {Record<string, (...names: string[]) => HTMLElement[]>} */
const routes = {
  overview: overviewPage,
  traffic: trafficPage,
  spend: spendPage,
  refusals: refusalsPage,
  tenants: tenantsPage,
  "tenants/*": tenantPage,
  requests: requestsPage,
  "requests/*": requestPage,
  tasks: tasksPage,
  "tasks/*/*": taskPage,
  approvals: approvalsPage,
  risk: riskPage,
  keys: keysPage,
  audit: auditPage,
};

const missingPage = () => page({ title: "No such page", note: link([], "Go to the overview") });

let builtToChange = false;

function showPage() {
  builtToChange = mayChange();
  const [section = "overview", ...names] = here().parts;
  const route = section + "/*".repeat(names.length);
  const build = (Object.hasOwn(routes, route) && routes[route]) || missingPage;
  // A filter that was just used keeps the focus. Otherwise it goes to the new page's title.
  const control = main.contains(document.activeElement) && document.activeElement?.id;
  leavePage();
  main.replaceChildren(...nodesOf(build(...names)));
  markCurrent(section);
  document.title = `${main.querySelector("h1")?.textContent ?? words(section)} · tokenweir`;
  scrollTo(0, 0);
  ((control && document.getElementById(control)) || main.querySelector("h1"))?.focus();
}

async function start() {
  leavePage();
  forgetLive();
  pendingApprovals.stop();
  main.replaceChildren();
  if (!token()) {
    document.title = "Sign in · tokenweir";
    document.body.replaceChildren(signInForm(start));
    document.getElementById("token")?.focus();
    return;
  }
  document.body.replaceChildren(shell);
  // Pages need the gateway's clock, and whether the token may change things.
  await live.refresh();
  if (!token()) return;
  pendingApprovals.refresh();
  showPage();
}

// A page that was built while the gateway was not answering has its buttons disabled.
live.listen(() => {
  if (main.firstChild && builtToChange !== mayChange()) showPage();
});
addEventListener("signedout", start);
addEventListener("hashchange", () => {
  if (takeTokenFromAddress()) start();
  else if (token()) showPage();
});

applyTheme();
takeTokenFromAddress();
start();
