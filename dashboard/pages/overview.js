import { today } from "../core/usage.js";
import { causesPanel } from "../sections/refusals.js";
import { capsPanel, forecastPanel, spendFeed, spendStat } from "../sections/spend.js";
import { heldStat, livePanel, queuesPanel } from "../sections/traffic.js";
import { historyFeed, requestStats, spendersPanel } from "../sections/usage.js";
import { seeAll } from "../ui/choices.js";
import { page } from "../ui/panel.js";

export function overviewPage() {
  const spend = spendFeed();
  return page(
    { title: "Overview", note: "Who is spending, who is refused, and why." },
    spendStat(spend),
    heldStat(),
    requestStats(historyFeed(today), today),
    livePanel(7),
    queuesPanel({ span: 5, tools: seeAll("#/traffic") }, 5),
    forecastPanel(spend, 4),
    capsPanel(spend, { title: "Caps", note: "The fullest first", span: 4, tools: seeAll("#/spend") }, 4),
    causesPanel({ span: 4, tools: seeAll("#/refusals") }, today, { most: 4 }),
    spendersPanel({ title: "Top tenants", tools: seeAll("#/tenants") }, today, "tenant"),
  );
}
