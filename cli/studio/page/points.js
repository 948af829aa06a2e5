// Seven clicks that stand for a face which the tracker misses, such as a pet's or a cartoon's.

import { button, h, modal, region } from "./dom.js";
import { picture } from "./pickers.js";
import { page, state } from "./state.js";
import { surface } from "./surface.js";

// What to ask for, and where that is in guide.svg.
const GUIDE = {
  left_eye_outer: ["the outer corner of the eye on the left", 0.22, 0.4],
  left_eye_inner: ["the inner corner of the eye on the left", 0.42, 0.4],
  right_eye_inner: ["the inner corner of the eye on the right", 0.58, 0.4],
  right_eye_outer: ["the outer corner of the eye on the right", 0.78, 0.4],
  mouth_left: ["the corner of the mouth on the left", 0.34, 0.67],
  mouth_right: ["the corner of the mouth on the right", 0.66, 0.67],
  chin: ["the tip of the chin", 0.5, 0.92],
};

export const dots = (points) => points.map(([x, y]) => h("span.dot", { "--x": x, "--y": y }));

/** Ask for the points of a file's face, and give them as shares of its size, or nothing. */
export function markPoints(id) {
  const [names, points] = [page.about.points, []];
  const prompt = (count) => {
    const [words, ...place] = GUIDE[names[count]] ?? [];
    const guide = h("div.guide", h("img", { src: "guide.svg", alt: "" }), words && dots([place]));
    return [guide, h("p", words ? `Click ${words} (${count + 1} of ${names.length}).` : "That is all of them.")];
  };
  const add = (place) => points.length < names.length && points.push(place);
  return modal("Mark the face", (close) => [
    h(
      "div.row.prompt",
      { "aria-live": "polite" },
      region(() => points.length, prompt),
    ),
    picture(
      id,
      region(() => points, dots),
      surface("The picture", add),
    ),
    h(
      "div.row.end",
      button("Undo", () => points.pop(), { disabled: () => !points.length }),
      button("Cancel", () => close()),
      button("Done", () => close(points), { kind: ".primary", disabled: () => points.length < names.length }),
    ),
  ]);
}

/** Give the points as a file for `landmarks`. */
export function pointsFile(id, points) {
  const { width, height } = state.files[id];
  const named = points.map(([x, y], index) => [page.about.points[index], [x * width, y * height].map(Math.round)]);
  return new File([JSON.stringify(Object.fromEntries(named))], "points.json");
}
