// The server's list of this visit's jobs. A result or a failure is always looked up by the request that it answers.

import { keyOf, refresh } from "./dom.js";
import { get, post } from "./server.js";
import { attempt, complain, state } from "./state.js";

const POLL_MS = 300;

export let jobs = [];
let turn = Promise.resolve();
let polling = null;

export const isUnderWay = (job) => job.state === "waiting" || job.state === "running";

/** Give the newest job for exactly this request, if there is one. */
export const jobFor = (request) => jobs.findLast((job) => keyOf(job.request) === keyOf(request));

/** Give the finished job for this request or, failing that, the newest of its kind for the same portrait. */
export function nearestResult(request) {
  const isAlike = (job) => job.request.task === request.task && job.request.inputs[0] === request.inputs[0];
  return exactResult(request) ?? jobs.findLast((job) => job.result && isAlike(job));
}

export const exactResult = (request) => (jobFor(request)?.result ? jobFor(request) : undefined);

export const loadJobs = () => exchange(() => get("jobs"));
export const cancel = (job) => exchange(() => post(`jobs/${job.id}/cancel`)).catch(complain);

/** Start a job, and give it once it has a result, or nothing if it ends without one. */
export async function run(request) {
  const { portrait, driver, donors, options, formats } = structuredClone(state);
  state.choices[keyOf(request)] = { portrait, driver, donors, options: options[request.task], formats };
  await attempt("Starting", () => exchange(() => post("jobs", JSON.stringify(request))));
  while (polling && jobFor(request) && isUnderWay(jobFor(request))) await polling;
  return exactResult(request);
}

/** Go back to the tab and the choices that gave a job. */
export function reopen({ request }) {
  const { options, ...choices } = structuredClone(state.choices[keyOf(request)]);
  Object.assign(state, choices, { tab: request.task });
  if (options) state.options[request.task] = options;
}

// One at a time, so that an older list never replaces a newer one.
function exchange(ask) {
  const done = turn.then(async () => {
    jobs = await (await ask()).json();
    if (jobs.some(isUnderWay)) polling ??= poll();
    refresh();
  });
  turn = done.catch(() => {});
  return done;
}

async function poll() {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  polling = null;
  await loadJobs().catch((error) => {
    jobs = jobs.filter((job) => !isUnderWay(job));
    complain(error);
    refresh();
  });
}
