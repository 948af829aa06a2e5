import { h, region } from "../dom.js";
import { exactResult, nearestResult } from "../jobs.js";
import { fileCaption } from "../pickers.js";
import { downloadLink, startButton } from "../results.js";
import { fileAddress } from "../server.js";
import { state } from "../state.js";
import { request as animation, reportRequest } from "./animate.js";

// It is always about the result that the Animate tab shows.
const subject = () => state.portrait && nearestResult(animation());
const request = () => subject() && reportRequest(subject());

function content([asked, report]) {
  if (!asked) return h("p.empty", "Animate the portrait with a video first, in the Animate tab.");
  const action = report ? downloadLink(report) : startButton("Score this result", () => asked);
  return [
    h("div.row.spread", h("div.file", fileCaption(subject().result)), action),
    report && h("iframe", { title: "Report", sandbox: "", src: fileAddress(report.id) }),
  ];
}

export default {
  title: "Report",
  about: "See which of the driver's facial actions carried over to the result, and which did not.",
  request,
  sheet: () => region(() => [request(), request() && exactResult(request())?.result], content),
};
