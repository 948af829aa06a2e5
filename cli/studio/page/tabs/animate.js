import { record } from "../camera.js";
import { bound, chips, control, controls, folded, formatChoice, moreOptions, section } from "../controls.js";
import { button, h, region } from "../dom.js";
import { run } from "../jobs.js";
import * as pickers from "../pickers.js";
import { requestFor } from "../portrait.js";
import { player, resultStage, startButton } from "../results.js";
import { page, state } from "../state.js";
import { expressionControls, movementControls, pictureControls, PLACED } from "./groups.js";

const ON_DRIVER = ["driver_face", "start", "end", "side_by_side"];
const WITH_PRESET = ["preset", "seconds", "loop"];
const WITHOUT_DRIVER = [...WITH_PRESET, "frame_rate"];

const receiveDriver = pickers.receiver(["video", "sound", "photo", "archive"], (file) => {
  state.driver = { file, options: { driver_face: pickers.largestFace(file) } };
});

const preset = () => state.options.animate.preset ?? page.about.preset;

export function request() {
  if (!state.driver) return requestFor("animate", { preset: preset() });
  const unused = Object.fromEntries(WITHOUT_DRIVER.map((name) => [name, undefined]));
  return requestFor("animate", { ...unused, ...state.driver.options }, [state.driver.file]);
}

/** Give the request for the report on a job, if that followed a video. */
export function reportRequest({ request: { inputs }, result }) {
  return state.files[inputs[1]]?.kind === "video" && { task: "report", inputs: [inputs[1], result.id], options: {} };
}

function presets() {
  const { label, choices, write } = bound("animate", "preset");
  return [chips(label, choices, (key) => key === preset(), write), controls("animate", WITH_PRESET.slice(1))];
}

function driverCard(id) {
  const file = state.files[id];
  const option = (name) => bound("animate", name, () => state.driver.options);
  const shown = file.kind !== "archive" && player(file);
  const mark = (name) => {
    const here = () => option(name).write(shown.currentTime.toFixed(2));
    const offer = shown instanceof HTMLMediaElement && button("Here", here, { "aria-label": `Set the ${name} here` });
    return h("div.row.trim", control({ ...option(name), unit: "s" }), offer);
  };
  const face = option("driver_face");
  const faces = pickers.faceButtons(id, (number) => number === face.read(), face.write);
  return [
    pickers.fileCard(id, () => (state.driver = null)),
    shown,
    faces && [h("p.hint", "Click the face to follow."), pickers.picture(id, faces)],
    file.kind !== "photo" && [mark("start"), mark("end")],
    file.width && control(option("side_by_side")),
  ];
}

function driverSources() {
  const examples = (suffix, label) =>
    pickers.exampleNames(suffix).map((name) => button(label, () => pickers.receiveExample(name, receiveDriver)));
  return [
    pickers.fileButton("Choose a video, a voice or a photo…", receiveDriver, { kind: ".slot" }),
    h(
      "div.pairs",
      button("Record video", () => record({ video: true }, receiveDriver)),
      button("Record voice", () => record({ video: false }, receiveDriver)),
      examples(".mp4", "Example clip"),
      examples(".ogg", "Example voice"),
    ),
  ];
}

function reportButton(job) {
  const open = () => {
    state.tab = "report";
    return run(reportRequest(job));
  };
  return reportRequest(job) && button("Report", open);
}

export default {
  title: "Animate",
  about: "Make the portrait move: with a ready-made motion, like a face in a video, or to a voice.",
  request,
  stage: () => resultStage(request, "Choose a motion, and press Animate.", reportButton),
  form: () => [
    section(
      "Motion",
      h(
        "div.stack.driver",
        pickers.dropTarget(receiveDriver),
        region(
          () => state.driver?.file,
          (id) => (id ? driverCard(id) : presets()),
        ),
        driverSources(),
      ),
    ),
    movementControls("animate"),
    pictureControls("animate"),
    folded("Add an expression", expressionControls("animate")),
    moreOptions("animate", [...PLACED, ...ON_DRIVER, ...WITH_PRESET], formatChoice("animate")),
  ],
  actions: () => startButton("Animate", request),
};
