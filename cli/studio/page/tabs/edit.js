import { bound, control, formatChoice, moreOptions } from "../controls.js";
import { button, h, region } from "../dom.js";
import { exactResult, run } from "../jobs.js";
import { needsPoints, plainPortrait, requestFor } from "../portrait.js";
import { downloadLink, keepDrawn, player, startButton } from "../results.js";
import { state } from "../state.js";
import { expressionControls, pictureControls, PLACED } from "./groups.js";
import { onwardButtons } from "./onward.js";

const request = () => requestFor("edit");
const made = () => exactResult(request())?.result;

function preview() {
  if (needsPoints()) return plainPortrait();
  const image = h("img.media", { alt: "Preview", hidden: true });
  return [h("div.frame", image), keepDrawn(image, "preview", "Drawing the preview", request)];
}

function stage() {
  const video = () => (made()?.kind === "video" ? made() : null);
  const isVideo = () => state.files[state.portrait.file].kind === "video";
  const hint = () => exactResult(request())?.message ?? (isVideo() ? "This is the first frame." : "");
  return [
    region(
      () => [state.portrait.file, needsPoints(), video()],
      () => (video() ? h("div.frame", player(video(), { autoplay: true })) : preview()),
    ),
    h(
      "div.row.bar",
      h("span.hint", hint),
      onwardButtons(() => run(request())),
      region(made, (result) => result && downloadLink(result)),
    ),
  ];
}

export default {
  title: "Edit",
  about: "Change the expression, the gaze and the turn of the head, in a photo or throughout a video.",
  request,
  stage,
  form: () => [
    control({ ...bound("edit", "like"), label: "Copy another photo's expression", kinds: ["photo"] }),
    expressionControls("edit"),
    pictureControls("edit"),
    moreOptions("edit", [...PLACED, "like"], formatChoice("edit")),
  ],
  actions: () => [button("Reset", () => (state.options.edit = {})), startButton("Make at full size", request)],
};
