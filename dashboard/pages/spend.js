import { plural, usd } from "../core/format.js";
import { chosenRange } from "../core/usage.js";
import { capsPanel, forecastPanel, spendFeed, spendStat } from "../sections/spend.js";
import { heldStat } from "../sections/traffic.js";
import { during, historyFeed, historyPanel, spendersPanel, spent } from "../sections/usage.js";
import { rangeChoices } from "../ui/choices.js";
import { page, stat } from "../ui/panel.js";

export function spendPage() {
  const range = chosenRange();
  const spend = spendFeed();
  const history = historyFeed(range);
  return page(
    { title: "Spend", note: "What has been charged, against what may be.", tools: rangeChoices() },
    spendStat(spend),
    heldStat(),
    stat(`Charged ${during(range)}`, history, (all) => [
      usd(all.cost_usd),
      `For ${plural(all.requests, "request")}`,
    ]),
    stat(`Saved ${during(range)}`, history, (all) => [usd(all.saved_usd), "By cache hits and replays"]),
    forecastPanel(spend, 7),
    capsPanel(spend, { title: "Caps", note: "Shared ones, and those of the top spenders", span: 5 }, 8),
    historyPanel({ title: "Charges" }, history, range, [spent]),
    spendersPanel({ title: "Tenants", span: 6 }, range, "tenant"),
    spendersPanel({ title: "Models", span: 6 }, range, "model"),
  );
}
