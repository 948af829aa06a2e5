// Painting new shapes over a portrait's map of parts. The strokes belong to the portrait, and go with it.

import { chips } from "../controls.js";
import { button, h, watch } from "../dom.js";
import { picture } from "../pickers.js";
import { keepDrawn } from "../results.js";
import { upload } from "../server.js";
import { page, state } from "../state.js";
import { surface } from "../surface.js";

const WIDTHS = { Fine: 0.01, Medium: 0.025, Broad: 0.06 }; // as shares of the picture's longer side
const SHOWN_SIDE = 1000;
const UNSAVED = { file: null };

const brush = { part: "Hair", width: "Medium" };

function draw(canvas, strokes) {
  const [context, { width, height }] = [canvas.getContext("2d"), canvas];
  context.reset();
  for (const { colour, share, places } of strokes) {
    const lineWidth = share * Math.max(width, height);
    Object.assign(context, { strokeStyle: colour, lineWidth, lineCap: "round", lineJoin: "round" });
    context.beginPath();
    for (const [x, y] of [places[0], ...places]) context.lineTo(x * width, y * height);
    context.lineTo(places.at(-1)[0] * width + 0.01, places.at(-1)[1] * height); // or a lone click leaves no mark
    context.stroke();
  }
}

function setStrokes(strokes) {
  Object.assign(state.portrait, { strokes, labels: strokes.length ? UNSAVED : undefined });
}

/** Send the portrait's strokes as a file for `labels`, if they have changed. */
export async function saveStrokes() {
  const { portrait } = state;
  if (portrait.labels?.file !== UNSAVED.file) return;
  const { strokes } = portrait;
  const canvas = new OffscreenCanvas(state.files[portrait.file].width, state.files[portrait.file].height);
  draw(canvas, strokes);
  const file = await upload(new File([await canvas.convertToBlob()], "painted.png"));
  if (portrait.strokes === strokes) portrait.labels = { file };
}

/** Show the portrait under its map and its strokes, with the buttons that take strokes back. */
export function easel() {
  const { file, face } = state.portrait;
  const { width, height } = state.files[file];
  const zoom = SHOWN_SIDE / Math.max(width, height);
  const strokes = () => state.portrait.strokes;
  const map = h("img", { alt: "The map of parts", hidden: true });
  const canvas = h("canvas", { width: width * zoom, height: height * zoom });
  watch(strokes, (current) => draw(canvas, current));
  const begin = (place) => {
    setStrokes([...strokes(), { colour: page.about.brushes[brush.part], share: WIDTHS[brush.width], places: [place] }]);
  };
  const isClean = () => !strokes().length;
  return [
    picture(
      file,
      h("div.layer.paint", map, canvas),
      surface("The map", begin, (place) => strokes().at(-1).places.push(place)),
    ),
    keepDrawn(map, "labels", "Finding the face's parts", () => ({ task: "remix", inputs: [file], options: { face } })),
    h(
      "div.row.bar",
      h("span.hint", "Paint a part where it should be."),
      button("Undo", () => setStrokes(strokes().slice(0, -1)), { disabled: isClean }),
      button("Clear", () => setStrokes([]), { disabled: isClean }),
    ),
  ];
}

export function brushChoices() {
  const swatch = ([part, colour]) => [part, [h("span.swatch", { "--colour": colour }), part]];
  const row = (label, key, choices) =>
    chips(
      label,
      Object.fromEntries(choices),
      (each) => each === brush[key],
      (each) => (brush[key] = each),
    );
  return [
    row("Part", "part", Object.entries(page.about.brushes).map(swatch)),
    row(
      "Brush",
      "width",
      Object.keys(WIDTHS).map((name) => [name, name]),
    ),
  ];
}
