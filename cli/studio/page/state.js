// What the user has chosen. It is kept for this browser tab, so that a reload changes nothing.

import { keyOf, refresh, watch } from "./dom.js";

const STORED = "animator-studio";

const fresh = () => ({
  visit: null,
  tab: "animate",
  files: {}, // what the server has told of each, by id
  // A choice that belongs to a file is kept inside that file's entry, so none outlives it.
  portrait: null, // {file, face, everyone, points, landmarks, strokes, labels}
  driver: null, // {file, options}
  earlierPortraits: [],
  donors: [],
  options: { animate: {}, edit: {}, remix: {}, live: {} }, // only those that are not the defaults
  formats: {},
  choices: {}, // the above as they were for each request, to go back to from the gallery
});

export const state = JSON.parse(sessionStorage.getItem(STORED)) ?? fresh();
watch(
  () => state,
  () => sessionStorage.setItem(STORED, JSON.stringify(state)),
);

/** What is not kept: the server's forms, the work under way, and the last failure. */
export const page = { about: null, work: [], problem: null };

export function startAfresh(visit) {
  Object.assign(state, fresh(), { visit });
}

const situation = () => keyOf([state.tab, state.portrait, state.driver, state.options, state.formats]);

/** Do work under a sign that says so, and give its result. */
export async function showing(label, work) {
  const entry = { label };
  page.work.push(entry);
  refresh();
  try {
    return await work();
  } finally {
    page.work.splice(page.work.indexOf(entry), 1);
    refresh();
  }
}

/** The same, for what the user asked for. A failure is shown until they change something or try again. */
export function attempt(label, work) {
  page.problem = null;
  return showing(label, () => work().catch(complain));
}

export function complain(error) {
  page.problem = { message: error.message, situation: situation() };
}

export function currentProblem() {
  if (page.problem?.situation !== situation()) page.problem = null;
  return page.problem?.message;
}
