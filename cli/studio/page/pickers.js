// Ways to add a file, and to choose a face in it.

import { button, h, region } from "./dom.js";
import { exampleAddress, fetchExample, thumbnailAddress, upload } from "./server.js";
import { attempt, page, state } from "./state.js";

/** Give a function that sends a file of one of these kinds, and passes its id to `use` unless a later one was added. */
export function receiver(kinds, use) {
  let newest = null;
  return (file) => {
    newest = file;
    return attempt(`Reading ${file.name}`, async () => {
      const id = await upload(file, kinds);
      if (newest === file) use(id);
    });
  };
}

export function fileButton(label, receive, properties = {}) {
  const onchange = () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    return file && receive(file);
  };
  const input = h("input", { type: "file", hidden: true, onchange });
  return [button(label, () => input.click(), properties), input];
}

/** Give the properties that let files be dropped on an element. */
export function dropTarget(receive) {
  const mark = (event, isOver) => event.currentTarget.classList.toggle("drop-over", isOver);
  const ondrop = (event) => {
    const [file] = event.dataTransfer.files;
    mark(event, false);
    return file && receive(file);
  };
  return { ondragover: (event) => mark(event, true), ondragleave: (event) => mark(event, false), ondrop };
}

export const exampleNames = (suffix) => page.about.examples.filter((name) => name.endsWith(suffix));
export const receiveExample = (name, receive) => attempt("Opening", async () => receive(await fetchExample(name)));

export function examplePhotos(receive) {
  const example = (name) => {
    const picture = h("img", { src: exampleAddress(name), alt: `Example ${name}` });
    return button(picture, () => receiveExample(name, receive), { kind: ".example" });
  };
  return h("div.row", h("span.hint", "Or try"), exampleNames(".jpg").map(example));
}

export function fileCaption({ id, name, width }) {
  return [width && h("img", { src: thumbnailAddress(id), alt: "" }), h("bdi", { title: name }, name)];
}

/** Show an added file, with a button that takes it away. */
export function fileCard(id, remove) {
  const file = state.files[id];
  return h("div.file", fileCaption(file), button("×", remove, { kind: ".quiet", "aria-label": `Remove ${file.name}` }));
}

/** Make a place for one file, whose id `read` gives and `write` takes. */
export function fileSlot(label, kinds, read, write) {
  const receive = receiver(kinds, write);
  const content = (id) => (id ? fileCard(id, () => write(null)) : fileButton(label, receive, { kind: ".slot" }));
  return h("div", dropTarget(receive), region(read, content));
}

/** Show a file's picture as large as its place allows. `layers` lie over it, placed in shares of its size. */
export function picture(id, ...layers) {
  const { name, width, height } = state.files[id];
  const image = h("img", { src: thumbnailAddress(id), alt: name, draggable: false });
  return h("div.frame", h("div.fitted", { "--ratio": width / height }, image, layers));
}

/** Give the number of a group's largest face, or nothing for fewer than two. */
export function largestFace(id) {
  const areas = state.files[id].faces.map(([left, top, right, bottom]) => (right - left) * (bottom - top));
  return areas.length > 1 ? areas.indexOf(Math.max(...areas)) + 1 : undefined;
}

/** Make a numbered button over each face of a group. */
export function faceButtons(id, isChosen, choose) {
  const { faces, width, height } = state.files[id];
  const face = ([left, top, right, bottom], index) =>
    button(h("span", `${index + 1}`), () => choose(index + 1), {
      kind: ".face",
      "aria-label": `Face ${index + 1}`,
      "aria-pressed": () => isChosen(index + 1),
      "--x": (left + right) / 2 / width,
      "--y": (top + bottom) / 2 / height,
      "--width": (right - left) / width,
      "--height": (bottom - top) / height,
    });
  return faces.length > 1 && faces.map(face);
}
