// How results and previews are shown.

import { button, h, keyOf, refresh, region, watch } from "./dom.js";
import { isUnderWay, jobFor, nearestResult, run } from "./jobs.js";
import { plainPortrait } from "./portrait.js";
import { fileAddress, post, thumbnailAddress } from "./server.js";
import { showing, state } from "./state.js";

/** Show a photo, a video or a sound. Where the browser cannot, its first picture stands in. */
export function player({ id, name, kind, width, height }, properties = {}) {
  const src = fileAddress(id);
  const onerror = ({ target }) => target.replaceWith(h("img.media", { src: thumbnailAddress(id), alt: name }));
  if (kind === "sound") return h("audio", { src, controls: true, "aria-label": name });
  if (kind === "photo" || /\.(gif|webp|png)$/i.test(name)) return h("img.media", { src, alt: name, onerror });
  const look = { poster: thumbnailAddress(id), controls: true, playsInline: true, "--ratio": width / height };
  return h("video.media", { src, "aria-label": name, onerror, ...look, ...properties });
}

export function downloadLink({ id, name }, label = "Download", kind = ".button") {
  return h(`a${kind}`, { href: fileAddress(id), download: name }, label);
}

/** Make the button that starts a tab's job. It keeps the focus while that job is under way. */
export function startButton(label, request, start = () => run(request())) {
  const isBusy = () => isUnderWay(jobFor(request()) ?? {});
  return button(label, start, { kind: ".primary", "aria-disabled": isBusy });
}

/** Show the portrait's nearest result to a request, with what `actions` gives for its job, or else the portrait. */
export function resultStage(request, hint, actions) {
  const shown = () => nearestResult(request());
  const isCurrent = () => keyOf(shown().request) === keyOf(request());
  const result = (job) => [
    h("div.frame", player(job.result, { autoplay: true, loop: Boolean(job.request.options.loop) })),
    h(
      "div.row.bar",
      h("span.hint", () => (isCurrent() ? job.message : "Made with earlier settings.")),
      actions(job),
      downloadLink(job.result),
    ),
  ];
  const untouched = () => [plainPortrait(), h("div.row.bar", h("span.hint", hint))];
  return region(
    () => shown()?.id ?? [state.portrait.file],
    () => (shown() ? result(shown()) : untouched()),
  );
}

/** Show a response's picture in an image, and free the one before it. */
export async function showPicture(image, response) {
  const [fresh, before] = [URL.createObjectURL(await response.blob()), image.src];
  image.src = fresh;
  await image.decode().catch(() => {}); // it fails if a newer picture comes first
  URL.revokeObjectURL(before);
}

/** Keep `image` showing the server's answer to the newest request. Give an element that says why, if there is none. */
export function keepDrawn(image, path, label, request) {
  let [wanted, isDrawing, failure] = [null, false, ""];
  const draw = async () => {
    for (isDrawing = true; wanted;) {
      const body = JSON.stringify(wanted);
      wanted = null;
      failure = await post(path, body)
        .then((response) => showPicture(image, response).then(() => ""))
        .catch((error) => error.message);
      image.hidden = Boolean(failure);
      refresh();
    }
    isDrawing = false;
  };
  watch(request, (newest) => {
    wanted = newest;
    queueMicrotask(() => wanted && !isDrawing && showing(label, draw));
  });
  return h("p.notice", { role: "alert", hidden: () => !failure }, () => failure);
}
