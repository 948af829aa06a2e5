// Puts the page together.

import { button, h, refresh, region } from "./dom.js";
import { loadJobs } from "./jobs.js";
import { dropTarget } from "./pickers.js";
import { portraitPanel, receivePortrait, welcome } from "./portrait.js";
import { connect } from "./server.js";
import { state } from "./state.js";
import { statusStack } from "./status.js";
import animate from "./tabs/animate.js";
import edit from "./tabs/edit.js";
import gallery from "./tabs/gallery.js";
import live from "./tabs/live.js";
import remix from "./tabs/remix.js";
import report from "./tabs/report.js";

// Each has a `title`, a sentence `about` it, and either a whole `sheet` or a `stage`, a `form` and `actions`.
const TABS = { animate, edit, remix, live, report, gallery };

function tabList() {
  const names = Object.keys(TABS);
  const tab = (name) =>
    button(TABS[name].title, () => (state.tab = name), {
      role: "tab",
      "aria-selected": () => state.tab === name,
      tabIndex: () => (state.tab === name ? 0 : -1),
    });
  const onkeydown = ({ key, currentTarget }) => {
    const place = names.indexOf(state.tab);
    const next = { ArrowLeft: place - 1, ArrowRight: (place + 1) % names.length, Home: 0, End: -1 }[key];
    if (next === undefined) return;
    state.tab = names.at(next);
    currentTarget.children[names.indexOf(state.tab)].focus();
  };
  return h("nav", { role: "tablist", onkeydown }, names.map(tab));
}

function panel([name, hasPortrait]) {
  const { title, about, sheet, stage, form, actions } = TABS[name];
  const main = (kind, ...content) => h(`main${kind}`, { role: "tabpanel", "aria-label": title }, content);
  if (sheet) return main(".sheet", h("p.about", about), sheet());
  if (!hasPortrait) return main("", welcome(about));
  return main(
    ".workbench",
    portraitPanel(),
    h("section.stage", { "aria-label": "Result", ...dropTarget(receivePortrait) }, stage()),
    h("section.form", { "aria-label": "Options" }, h("p.about", about), form()),
    h("div.row.actions", actions()),
  );
}

// A file that misses its target would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

await connect();
await loadJobs();
document.body.append(
  h(
    "header",
    h("h1", h("img", { src: "icon.svg", alt: "" }), "animator"),
    tabList(),
    h("p.hint", "Nothing leaves this machine"),
  ),
  statusStack(() => state.portrait && TABS[state.tab].request?.()),
  region(() => [state.tab, Boolean(state.portrait)], panel),
);
refresh();
