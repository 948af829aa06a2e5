// A control for each kind of option that forms.py describes.

import { button, h, keyOf, region } from "./dom.js";
import { fileSlot } from "./pickers.js";
import { page, state } from "./state.js";

const GREEN_SCREEN = "#00b140";

/** Give an option's description, with `read` and `write` for its value. A default is not stored. */
export function bound(task, name, values = () => state.options[task]) {
  const described = page.about.forms[task][name];
  const write = (value) => {
    if (value === null || keyOf(value) === keyOf(described.default)) delete values()[name];
    else values()[name] = value;
  };
  return { ...described, read: () => values()[name] ?? described.default, write };
}

/** Give the same for one entry of an option that holds several. */
export function entry({ read, write }, key, absent) {
  const writeEntry = (value) => {
    const entries = Object.entries({ ...read(), [key]: value }).filter(([, each]) => each !== absent);
    write(entries.length ? Object.fromEntries(entries) : null);
  };
  return { read: () => read()?.[key] ?? absent, write: writeEntry };
}

export const control = (option) => KINDS[option.kind](option);
export const controls = (task, names) => names.map((name) => control(bound(task, name)));
export const section = (title, ...content) => h("fieldset.section", h("legend", title), content);
export const folded = (title, ...content) => h("details", h("summary", title), h("div.stack", content));

/** Fold away a control for each of a job's options that is not `placed` elsewhere. */
export function moreOptions(task, placed, ...further) {
  const names = Object.keys(page.about.forms[task]).filter((name) => !placed.includes(name));
  const explained = (option) => h("div", control(option), h("p.hint", option.help));
  return folded(
    "More options",
    further,
    names.map((name) => explained(bound(task, name))),
  );
}

export function slider({ label, help, low, high, step, unit, default: usual, read, write }) {
  const scale = unit === "%" ? 100 : 1;
  const scaled = (value) => +(value * scale).toFixed(2);
  const range = { min: scaled(low), max: scaled(high), step: scaled(step), value: () => scaled(read()) };
  const set = (given) => write(Math.min(Math.max(+(given / scale).toFixed(4), low), high));
  const typed = ({ target }) => {
    set(target.value === "" ? scaled(usual) : target.valueAsNumber);
    target.value = scaled(read());
  };
  const share = (value) => (value - low) / (high - low);
  const filled = {
    "--from": () => share(Math.min(read(), Math.max(low, 0))),
    "--to": () => share(Math.max(read(), 0)),
  };
  return h(
    "div.slider",
    { title: help },
    h("span", label),
    button("↺", () => write(usual), { kind: ".quiet", "aria-label": `Reset ${label}`, hidden: () => read() === usual }),
    h("input", { type: "number", "aria-label": `${label}, typed`, ...range, onchange: typed }),
    h("span.hint", unit),
    h("input", { type: "range", "aria-label": label, ...range, ...filled, oninput: ({ target }) => set(target.value) }),
  );
}

export const SHARE = { low: 0, high: 1, step: 0.01, unit: "%" };

function amounts(option) {
  const one = ([key, label]) => slider({ ...SHARE, label, default: 0, ...entry(option, key, 0) });
  return Object.entries(option.choices).map(one);
}

function toggle({ label, help, read, write }) {
  const input = h("input", { type: "checkbox", role: "switch", checked: read, onchange: () => write(input.checked) });
  return h("label.field", { title: help }, label, input);
}

/** Make a row of buttons, of which those stay pressed for which `isChosen` holds. */
export function chips(label, choices, isChosen, choose) {
  const chip = ([key, words]) =>
    button(words, () => choose(key), { kind: ".chip", "aria-pressed": () => isChosen(key) });
  return h("div.row", { role: "group", "aria-label": label }, Object.entries(choices).map(chip));
}

function several({ label, choices, read, write }) {
  const flip = (key) => {
    const chosen = Object.keys(choices).filter((each) => read().includes(each) !== (each === key));
    if (chosen.length) write(chosen);
  };
  return h(
    "div.stack.tight",
    h("span", label),
    chips(label, choices, (key) => read().includes(key), flip),
  );
}

function choice({ label, help, choices, default: usual, read, write, unset = "Automatic" }) {
  const offered = Object.entries(usual ? choices : { "": unset, ...choices });
  const properties = { value: () => read() || "", onchange: ({ target }) => write(target.value || null) };
  const select = h(
    "select",
    properties,
    offered.map(([value, words]) => h("option", { value }, words)),
  );
  return h("label.field", { title: help }, label, select);
}

function text({ label, help, unit, default: usual, read, write, unset }) {
  const value = () => (read() === usual ? "" : read());
  const oninput = ({ target }) => write(target.value.trim() || null);
  const input = h("input", { type: "text", placeholder: unset ?? usual ?? "Automatic", value, oninput });
  return h("label.field", { title: help }, unit ? `${label} (${unit})` : label, input);
}

function file({ label, read, write, kinds }) {
  return fileSlot(
    `${label}…`,
    kinds,
    () => read()?.file,
    (id) => write(id && { file: id }),
  );
}

function background(option) {
  const { label, read, write } = option;
  let wantsPicture = false;
  const mode = () =>
    read()?.file ? "picture" : read()?.[0] === "#" ? "colour" : (read() ?? (wantsPicture ? "picture" : "own"));
  const choose = (chosen) => {
    wantsPicture = chosen === "picture";
    write({ colour: GREEN_SCREEN, transparent: "transparent" }[chosen] ?? null);
  };
  const onchange = ({ target }) => write(target.value);
  const details = {
    colour: () => h("label.field", "Colour", h("input", { type: "color", value: read, onchange })),
    picture: () => file({ ...option, label: "Choose a background", kinds: ["photo"] }),
  };
  const modes = { own: "Keep", colour: "Colour", picture: "Picture", transparent: "Transparent" };
  const chooser = chips(label, modes, (key) => key === mode(), choose);
  return h(
    "div.stack.tight",
    h("span", label),
    chooser,
    region(mode, (chosen) => details[chosen]?.()),
  );
}

/** Make a choice of the result's file format. */
export function formatChoice(task) {
  const choices = Object.fromEntries(page.about.formats.map((suffix) => [suffix, suffix]));
  const write = (suffix) => (state.formats[task] = suffix ?? undefined);
  return choice({ label: "Save as", choices, default: null, read: () => state.formats[task], write });
}

const KINDS = { slider, amounts, switch: toggle, several, choice, text, file, background };
