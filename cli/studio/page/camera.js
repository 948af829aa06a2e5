// The browser's camera and microphone.

import { button, h, modal, refresh } from "./dom.js";
import { attempt } from "./state.js";

const REFUSALS = {
  NotAllowedError: "is not allowed for this page. Allow it beside the browser's address bar.",
  NotFoundError: "was not found. Connect one.",
};

/** Give a stream of the camera, the microphone or both. A camera works without a microphone too. */
export async function openDevices({ video, audio }) {
  try {
    return await navigator.mediaDevices.getUserMedia({ video, audio });
  } catch (error) {
    if (video && audio) return openDevices({ video });
    const cause = REFUSALS[error.name] ?? "cannot be started. Close any other program that uses it.";
    throw new Error(`The ${video ? "camera" : "microphone"} ${cause}`);
  }
}

export const closeDevices = (stream) => stream.getTracks().forEach((track) => track.stop());

export function viewfinder(stream) {
  return h("video.viewfinder", { srcObject: stream, muted: true, autoplay: true, playsInline: true });
}

/** Give a playing video's current frame as a JPEG. */
export function snapshot(video, quality) {
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg", quality });
}

async function capture(title, devices, build, receive) {
  const stream = await attempt("Waiting for the browser's permission", () => openDevices(devices));
  if (!stream) return;
  const file = await modal(title, (close) => build(stream, close));
  closeDevices(stream);
  if (file) await receive(file);
}

/** Let the user take a photo, and pass it to `receive`. */
export function takePhoto(receive) {
  const build = (stream, close) => {
    const video = viewfinder(stream);
    const take = async () => video.videoWidth && close(new File([await snapshot(video, 0.95)], "camera.jpg"));
    const buttons = [button("Cancel", () => close()), button("Take it", take, { kind: ".primary", autofocus: true })];
    return [video, h("div.row.end", buttons)];
  };
  return capture("Take a photo", { video: { width: 1280 } }, build, receive);
}

/** Let the user record a video or, without `video`, their voice, and pass it to `receive`. */
export function record({ video }, receive) {
  const build = (stream, close) => {
    const [recorder, pieces] = [new MediaRecorder(stream), []];
    let seconds = null;
    recorder.ondataavailable = ({ data }) => {
      pieces.push(data);
      seconds = pieces.length;
      refresh();
    };
    recorder.onstop = () => {
      const suffix = pieces[0].type.match(/\/(\w+)/)?.[1] ?? "webm";
      close(new File(pieces, `${video ? "recording" : "voice"}.${suffix}`));
    };
    const toggle = () => {
      if (seconds !== null) return recorder.stop();
      seconds = 0;
      recorder.start(1000);
    };
    const advice = video ? "Start with a calm face, looking at the camera." : "Say what the portrait should say.";
    return [
      video && viewfinder(stream),
      h("p", { "data-recording": () => seconds !== null }, () =>
        seconds === null ? advice : `Recording, ${seconds} s`,
      ),
      h(
        "div.row.end",
        button("Cancel", () => close()),
        button(() => (seconds === null ? "Record" : "Stop and use it"), toggle, { kind: ".primary", autofocus: true }),
      ),
    ];
  };
  return capture(video ? "Record a video" : "Record your voice", { video, audio: true }, build, receive);
}
