// Groups of options that several tabs take.

import { controls, folded, section } from "../controls.js";

const FACE = {
  Emotion: ["emotion"],
  Mouth: ["smile", "mouth", "pucker"],
  Eyes: ["eyes", "left_eye", "right_eye", "brows", "gaze_x", "gaze_y", "eye_contact"],
  Head: ["yaw", "pitch", "roll"],
};
const MOVEMENT = ["strength", "regions"];
const PICTURE = ["background", "crop", "size", "fit"];

/** The options that have a place here or on the portrait, and so none under "More options". */
export const PLACED = [...Object.values(FACE).flat(), "au", ...MOVEMENT, ...PICTURE, "face", "landmarks"];

export const movementControls = (task) => section("Movement", controls(task, MOVEMENT));
export const pictureControls = (task) => section("Picture", controls(task, PICTURE));

export function expressionControls(task) {
  const sections = Object.entries(FACE).map(([title, names]) => section(title, controls(task, names)));
  return [sections, folded("Action units", controls(task, ["au"]))];
}
