import { here } from "../core/address.js";
import { riskPanel } from "../sections/risk.js";
import { filterBox } from "../ui/choices.js";
import { page } from "../ui/panel.js";

export const riskPage = () =>
  page(
    {
      title: "Risk",
      note: "Signs of abuse that stays under every limit.",
      tools: filterBox("tenant", "Exact tenant"),
    },
    riskPanel({ title: "Scores" }, here().query.tenant),
  );
