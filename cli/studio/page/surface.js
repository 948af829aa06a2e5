// A layer over a picture that takes a pointer or the keyboard. Places are shares of its width and height.

import { h } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const [STEP, LONG_STEP] = [0.01, 0.05];

const within = (share) => Math.min(Math.max(Math.round(share * 1e4) / 1e4, 0), 1);

/** Call `press` where it is pressed, and any `drag` for each move until it is let go. */
export function surface(label, press, drag) {
  let [place, isDown] = [[0.5, 0.5], false];
  const moveTo = (x, y) => {
    place = [within(x), within(y)];
    if (isDown) drag(place);
  };
  const follow = ({ clientX, clientY }) => {
    const box = node.getBoundingClientRect();
    moveTo((clientX - box.x) / box.width, (clientY - box.y) / box.height);
  };
  const down = () => {
    press(place);
    isDown = Boolean(drag);
  };
  const up = () => (isDown = false);
  const onpointerdown = (event) => {
    up();
    node.setPointerCapture(event.pointerId);
    follow(event);
    down();
  };
  const onkeydown = (event) => {
    const step = event.shiftKey ? LONG_STEP : STEP;
    if (event.key in ARROWS) moveTo(...ARROWS[event.key].map((way, axis) => place[axis] + way * step));
    else if (event.key === " " || event.key === "Enter") (isDown ? up : down)();
    else return;
    event.preventDefault();
  };
  const keys = `The arrow keys move, and Space ${drag ? "lowers and lifts the brush" : "places a point"}.`;
  const node = h(
    "div.surface",
    { role: "application", "aria-label": `${label}. ${keys}`, tabIndex: 0, onkeydown, onblur: up },
    h("span.crosshair", { "--x": () => place[0], "--y": () => place[1] }),
  );
  const pointer = { onpointerdown, onpointermove: follow, onpointerup: up, onpointercancel: up };
  return h("div.layer", pointer, node);
}
