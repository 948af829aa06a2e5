// Carries an edit or a remix on to the other tabs.

import { button } from "../dom.js";
import { run } from "../jobs.js";
import { adopt } from "../portrait.js";
import { state } from "../state.js";
import { request as animation } from "./animate.js";

/** Make the buttons that turn a job's result into the portrait. `finish` gives that job, or nothing. */
export function onwardButtons(finish) {
  const keep = async () => {
    const job = await finish();
    if (job?.request.inputs[0] !== state.portrait.file) return false;
    adopt(job);
    state.options[job.request.task] = {}; // they are part of the portrait now
    return true;
  };
  const animate = async () => {
    if (!(await keep())) return;
    state.tab = "animate";
    await run(animation());
  };
  return [button("Keep as portrait", keep), button("Animate it", animate)];
}
