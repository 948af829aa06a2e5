// The one portrait that every tab works on.

import { takePhoto } from "./camera.js";
import { button, h, modal, region } from "./dom.js";
import { dropTarget, examplePhotos, faceButtons, fileButton, largestFace, picture, receiver } from "./pickers.js";
import { dots, markPoints, pointsFile } from "./points.js";
import { upload } from "./server.js";
import { attempt, state } from "./state.js";

function setPortrait(file, kept = {}) {
  if (state.portrait) state.earlierPortraits.push(state.portrait);
  state.portrait = { file, face: largestFace(file), strokes: [], ...kept };
}

export const receivePortrait = receiver(["photo", "video"], setPortrait);

/** Make a job's result the portrait. The choice of face stays, if the result still shows the same faces. */
export function adopt({ result }) {
  const { file, face, everyone, points, landmarks } = state.portrait;
  const layout = ({ width, height, faces }) => `${width} ${height} ${landmarks ? "" : faces.length}`;
  state.files[result.id] = result;
  setPortrait(result.id, layout(result) === layout(state.files[file]) ? { face, everyone, points, landmarks } : {});
}

/** Give a tab's request: the portrait, any further inputs, and its options with any further ones. */
export function requestFor(task, options = {}, inputs = []) {
  const { file, face, everyone, landmarks } = state.portrait;
  const chosen = landmarks ? { landmarks } : { face: everyone ? "all" : face };
  return {
    task,
    inputs: [file, ...inputs],
    options: { ...state.options[task], ...(task === "remix" ? { face } : chosen), ...options },
    format: state.formats[task],
  };
}

async function mark() {
  const portrait = state.portrait;
  const points = await markPoints(portrait.file);
  if (!points) return;
  await attempt("Saving the points", async () => {
    Object.assign(portrait, { points, landmarks: { file: await upload(pointsFile(portrait.file, points)) } });
  });
}

export function needsPoints() {
  const { kind, faces } = state.files[state.portrait.file];
  return kind === "photo" && !faces.length && !state.portrait.landmarks;
}

/** Say so if the portrait has no face, and offer to mark one. */
function noFaceNotice() {
  const { name } = state.files[state.portrait.file];
  const canMark = state.tab !== "remix";
  const remedy = canMark ? "For a pet or a cartoon, click seven points." : "A remix needs a clear human face.";
  const words = [h("bdi", name), ` shows no face that could be found. ${remedy}`];
  const notice = () => h("div.notice", h("p", words), canMark && button("Mark the face", mark, { kind: ".primary" }));
  return region(needsPoints, (isMissing) => isMissing && notice());
}

const isAll = () => Boolean(state.portrait.everyone) && state.tab !== "remix";
const choose = (changes) => Object.assign(state.portrait, { points: undefined, landmarks: undefined }, changes);

/** Show the portrait with its faces to choose from, or its marked points. */
function numbered(onChosen) {
  const { file } = state.portrait;
  const isChosen = (face) => !state.portrait.landmarks && (isAll() || state.portrait.face === face);
  const pick = (face) => {
    if (face !== state.portrait.face) choose({ strokes: [], labels: undefined });
    choose({ face, everyone: false });
    onChosen?.();
  };
  return picture(
    file,
    faceButtons(file, isChosen, pick),
    region(() => state.portrait.points ?? [], dots),
  );
}

/** What a stage shows until it has something better. */
export const plainPortrait = () => [numbered(), noFaceNotice()];

function faceChoice(file) {
  const { kind, faces, name } = state.files[file];
  const enlarged = (close) => [
    numbered(close),
    h(
      "div.row.end",
      button("Close", () => close()),
    ),
  ];
  const everyone = () => button("Everyone", () => choose({ everyone: !isAll() }), { "aria-pressed": isAll });
  return [
    numbered(),
    h("p.name", h("bdi", { title: name }, name)),
    h(
      "div.row",
      faces.length > 1 && button("Choose a face", () => modal("Choose a face", enlarged)),
      faces.length > 1 && kind === "photo" && state.tab !== "remix" && everyone(),
      kind === "photo" && button("Mark a face by hand", mark, { kind: ".quiet" }),
      button("Clear the points", () => choose({}), { kind: ".quiet", hidden: () => !state.portrait.landmarks }),
    ),
  ];
}

function sources(label, kind) {
  const camera = button("Take a photo", () => takePhoto(receivePortrait));
  return [h("div.row", fileButton(label, receivePortrait, { kind }), camera), examplePhotos(receivePortrait)];
}

export function portraitPanel() {
  const back = () => (state.portrait = state.earlierPortraits.pop());
  return h(
    "aside.portrait",
    { "aria-label": "Portrait", ...dropTarget(receivePortrait) },
    h(
      "div.row.spread",
      h("h2", "Portrait"),
      button("Previous one", back, { kind: ".quiet", hidden: () => !state.earlierPortraits.length }),
    ),
    region(() => state.portrait.file, faceChoice),
    sources("Change"),
  );
}

/** What every tab shows until there is a portrait. */
export function welcome(about) {
  return h(
    "section.welcome",
    { "aria-label": "Portrait", ...dropTarget(receivePortrait) },
    h("img", { src: "icon.svg", alt: "" }),
    h("h2", "Start with a portrait"),
    h("p", about),
    h("p.hint", "Drop a photo, a video or a GIF here. Pets and cartoons work too."),
    sources("Choose a portrait", ".primary"),
    h("p.hint", "Nothing leaves this machine. Animate only people who have agreed to it."),
  );
}
