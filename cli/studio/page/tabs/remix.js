import { bound, chips, controls, entry, formatChoice, moreOptions, section, SHARE, slider } from "../controls.js";
import { button, h, region } from "../dom.js";
import { run } from "../jobs.js";
import { dropTarget, examplePhotos, fileButton, fileCard, receiver } from "../pickers.js";
import { requestFor } from "../portrait.js";
import { resultStage, startButton } from "../results.js";
import { attempt, complain, state } from "../state.js";
import { PLACED } from "./groups.js";
import { onwardButtons } from "./onward.js";
import { brushChoices, easel, saveStrokes } from "./paint.js";

let wantsToPaint = false;

const canPaint = () => state.files[state.portrait.file].kind === "photo";
const isPainting = () => wantsToPaint && canPaint();
const request = () => requestFor("remix", { labels: state.portrait.labels });
const parts = () => bound("remix", "parts");
const part = (name) => entry(parts(), name, undefined);

const receiveDonor = receiver(["photo", "archive"], (file) => {
  state.donors.push(file);
});

async function start() {
  if (!parts().read() && !state.portrait.labels) return complain(new Error("Choose a donor's parts, or paint, first."));
  if (!(await attempt("Saving the paint", () => saveStrokes().then(() => true)))) return;
  wantsToPaint = false;
  await run(request());
}

function donorCard(file) {
  const { choices } = parts();
  const gives = (name) => part(name).read()?.file === file;
  const given = () => Object.keys(choices).filter(gives);
  const flip = (name) => part(name).write(gives(name) ? undefined : { file, amount: 1 });
  const remove = () => {
    given().forEach(flip);
    state.donors = state.donors.filter((each) => each !== file);
  };
  const amount = (name) => {
    const [read, write] = [() => part(name).read().amount, (share) => part(name).write({ file, amount: share })];
    return slider({ ...SHARE, label: `${choices[name]} amount`, default: 1, read, write });
  };
  return h(
    "div.stack.donor",
    fileCard(file, remove),
    chips(`Parts from ${state.files[file].name}`, choices, gives, flip),
    region(given, (names) => (names.length ? names.map(amount) : h("p.hint", "Choose the parts to take."))),
  );
}

function stage() {
  const hint = "Choose a donor's parts, or paint, and press Remix.";
  return region(
    () => isPainting() && [state.portrait.file, state.portrait.face],
    (painted) => (painted ? easel() : resultStage(request, hint, (job) => onwardButtons(async () => job))),
  );
}

export default {
  title: "Remix",
  about: "Give the portrait another person's hair, eyes, nose or mouth, or paint new shapes.",
  request,
  stage,
  form: () => [
    section(
      "Donors",
      region(
        () => state.donors,
        (files) => files.map(donorCard),
      ),
      h("div", dropTarget(receiveDonor), fileButton("Add a donor's photo…", receiveDonor, { kind: ".slot" })),
      examplePhotos(receiveDonor),
      controls("remix", ["texture"]),
    ),
    section(
      "Paint",
      button("Paint new shapes", () => (wantsToPaint = !wantsToPaint), {
        "aria-pressed": isPainting,
        disabled: () => !canPaint(),
      }),
      region(isPainting, (isOn) => isOn && brushChoices()),
    ),
    moreOptions("remix", [...PLACED, "parts", "texture", "labels"], formatChoice("remix")),
  ],
  actions: () => startButton("Remix", request, start),
};
