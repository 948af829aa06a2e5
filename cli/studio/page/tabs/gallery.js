import { button, h, region } from "../dom.js";
import { jobs, reopen } from "../jobs.js";
import { downloadLink, player } from "../results.js";
import { page, state } from "../state.js";

function inWords(value, { choices, unit }) {
  if (value.file)
    return state.files[value.file].name + (value.amount < 1 ? ` at ${Math.round(value.amount * 100)}%` : "");
  if (Array.isArray(value)) return value.map((each) => choices[each]).join(", ");
  if (value instanceof Object) {
    const entries = Object.entries(value).map(([key, each]) => `${choices[key]} ${inWords(each, { unit: "%" })}`);
    return entries.join(", ");
  }
  if (typeof value === "boolean") return value ? "on" : "off";
  return choices?.[value] ?? (unit === "%" ? `${Math.round(value * 100)}%` : `${value}${unit ?? ""}`);
}

function settings({ task, options }) {
  const setting = ([name, value]) => {
    const described = page.about.forms[task][name];
    return h("li", `${described.label}: `, h("bdi", inWords(value, described)));
  };
  return h("ul.settings", Object.entries(options).map(setting));
}

function card(job) {
  let isCopied = false;
  const copy = () => navigator.clipboard.writeText(job.command).then(() => (isCopied = true));
  const isReport = job.request.task === "report";
  return h(
    "article.stack",
    !isReport && h("div.frame", player(job.result)),
    h("h2.name", h("bdi", { title: job.result.name }, job.result.name)),
    settings(job.request),
    h("code", job.command),
    h(
      "div.row.hint",
      "Its files:",
      job.files.map((file) => downloadLink(file, h("bdi", file.name), "")),
    ),
    h(
      "div.row",
      button("Open", () => reopen(job)),
      button(() => (isCopied ? "Copied" : "Copy command"), copy),
      downloadLink(job.result),
    ),
  );
}

export default {
  title: "Gallery",
  about: "This visit's results, each with the command that makes it. Download what you want to keep.",
  sheet: () =>
    region(
      () => jobs.filter((job) => job.result).reverse(),
      (done) => (done.length ? h("div.cards", done.map(card)) : h("p.empty", "What you make will be here.")),
    ),
};
