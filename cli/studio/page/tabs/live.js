import { closeDevices, openDevices, snapshot, viewfinder } from "../camera.js";
import { moreOptions } from "../controls.js";
import { button, h, keyOf, refresh, region, watch } from "../dom.js";
import { plainPortrait, requestFor } from "../portrait.js";
import { showPicture } from "../results.js";
import { post } from "../server.js";
import { attempt, complain, showing, state } from "../state.js";
import { movementControls, pictureControls, PLACED } from "./groups.js";

const CAMERA = { width: 640, height: 480, frameRate: 30 };
const TIMED_FRAMES = 20;

let session = null; // while the camera is on

async function follow(own) {
  const { camera, image, times } = own;
  const nextFrame = () => new Promise((resolve) => camera.requestVideoFrameCallback(resolve));
  const send = async (order) => {
    const query = new URLSearchParams({ order, seconds: performance.now() / 1000, ...(own.resets && { reset: "" }) });
    own.resets = false;
    const response = await post(`live?${query}`, await snapshot(camera, 0.9));
    own.seesFace = response.headers.get("Sees-Face") === "yes";
    showPicture(image, response); // while the next frame is on its way
    times.splice(0, times.push(performance.now()) - TIMED_FRAMES);
  };
  await Promise.race([nextFrame(), own.ended]);
  for (let last = null; session === own; refresh()) {
    const [order, fresh] = [keyOf(requestFor("live")), nextFrame()];
    await (order === last ? send(order) : showing("Preparing the portrait", () => send(order)));
    await Promise.race([fresh, own.ended]);
    last = order;
  }
}

function stop() {
  session?.end();
  session = null;
}

async function start() {
  const stream = await attempt("Waiting for the browser's permission", () => openDevices({ video: CAMERA }));
  if (!stream) return;
  stop();
  const own = {
    camera: viewfinder(stream),
    image: h("img.media", { alt: "The portrait, live" }),
    times: [],
    resets: true,
  };
  own.ended = new Promise((resolve) => (own.end = resolve)).then(() => closeDevices(stream));
  stream.getVideoTracks()[0].onended = () => {
    stop();
    complain(new Error("The camera has stopped. Connect it, and start again."));
    refresh();
  };
  session = own;
  refresh();
  await follow(own).catch((error) => {
    stop();
    complain(error);
  });
}

function caption() {
  if (!session) return "Start the camera, and look at it calmly for a second.";
  const { times, seesFace } = session;
  if (times.length < 2) return "";
  const rate = (1000 * (times.length - 1)) / (times.at(-1) - times[0]);
  return seesFace ? `Following you, at ${Math.round(rate)} frames a second.` : "The camera shows no face.";
}

// The camera is never left on out of sight.
watch(
  () => state.tab !== "live" && Boolean(session),
  (isAway) => isAway && stop(),
);

export default {
  title: "Live",
  about: "Watch the portrait follow you, through this browser's camera.",
  stage: () => [
    region(
      () => Boolean(session) || state.portrait.file,
      () => (session ? h("div.frame", session.image, session.camera) : plainPortrait()),
    ),
    h("div.row.bar", h("span.hint", caption)),
  ],
  form: () => [movementControls("live"), pictureControls("live"), moreOptions("live", PLACED)],
  actions: () => [
    button("Reset rest pose", () => (session.resets = true), { disabled: () => !session }),
    button(
      () => (session ? "Stop" : "Start the camera"),
      () => (session ? stop() : start()),
      { kind: ".primary" },
    ),
  ],
};
