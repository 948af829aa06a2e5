// The work under way and the last failure, always in view.

import { button, h, region } from "./dom.js";
import { cancel, isUnderWay, jobFor, jobs } from "./jobs.js";
import { currentProblem, page } from "./state.js";

const VERBS = { animate: "Animating", edit: "Editing", remix: "Remixing", report: "Measuring" };

function jobSign(id) {
  const job = () => jobs.find((each) => each.id === id);
  const words = () => {
    const { state, request, frames } = job();
    if (state === "waiting") return "Waiting for its turn";
    const count = frames[1] ? `${frames[0]} of ${frames[1]} frames` : frames[0] && `${frames[0]} frames`;
    return [VERBS[request.task], count].filter(Boolean).join(", ");
  };
  const share = () => (job().frames[1] ? job().frames[0] / job().frames[1] : 0);
  return h(
    "div.sign.job",
    { "--done": share },
    h("span", words),
    button("Cancel", () => cancel(job())),
  );
}

/** Show them. `request` gives the open tab's, so that a job's failure goes as soon as anything is changed. */
export function statusStack(request) {
  const failedJob = () => [request() && jobFor(request())].find((job) => job?.state === "failed");
  const dismissed = new Set();
  const failure = () => currentProblem() ?? (dismissed.has(failedJob()?.id) ? undefined : failedJob()?.message);
  const dismiss = () => {
    page.problem = null;
    dismissed.add(failedJob()?.id);
  };
  const close = () => button("×", dismiss, { kind: ".quiet", "aria-label": "Dismiss" });
  return h(
    "div.status",
    region(failure, (message) => message && h("div.notice", { role: "alert" }, h("p", message), close())),
    region(
      () => jobs.filter(isUnderWay).map((job) => job.id),
      (ids) => ids.map(jobSign),
    ),
    region(
      () => page.work.at(-1)?.label,
      (label) => label && h("div.sign.brief", { role: "status" }, h("span", label)),
    ),
  );
}
