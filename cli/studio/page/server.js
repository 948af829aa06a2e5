// The page's side of app.py.

import { page, startAfresh, state } from "./state.js";

const RESTARTED = 410;

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The studio does not answer. Start it again with animate studio, and reload this page.");
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  throw new Error(message ?? "The studio failed unexpectedly, and its terminal has the details.");
}

const inVisit = (path) => `/visits/${state.visit}/${path}`;

export const get = (path) => ask(inVisit(path));
export const post = (path, body) => ask(inVisit(path), { method: "POST", body });
export const fileAddress = (id) => inVisit(`files/${id}`);
export const thumbnailAddress = (id) => `${fileAddress(id)}?thumbnail`;
export const exampleAddress = (name) => `/examples/${name}`;

/** Fetch the forms, and go on with this tab's visit or start one. */
export async function connect() {
  page.about = await (await ask("/about")).json();
  if (!state.visit || (await fetch(inVisit("jobs"))).status === RESTARTED) {
    startAfresh(await (await ask("/visits", { method: "POST" })).json());
  }
}

export async function fetchExample(name) {
  return new File([await (await ask(exampleAddress(name))).blob()], name);
}

const KINDS = { photo: "a photo", video: "a video", sound: "a sound", archive: "a motion or gene file" };

/** Send a file, and give its id. With `kinds`, it is inspected and must be one of them. */
export async function upload(file, kinds) {
  if (file.size > page.about.mostBytes) {
    throw new Error(`${file.name} is larger than ${page.about.mostBytes / 1e9} GB. Use the command line for it.`);
  }
  const query = new URLSearchParams({ name: file.name, ...(kinds && { inspect: "" }) });
  const facts = await (await post(`files?${query}`, file)).json();
  if (kinds && !kinds.includes(facts.kind)) {
    throw new Error(`${file.name} is ${KINDS[facts.kind]}. Use ${kinds.map((kind) => KINDS[kind]).join(" or ")} here.`);
  }
  state.files[facts.id] = facts;
  return facts.id;
}
