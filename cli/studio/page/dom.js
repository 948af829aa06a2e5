// Elements that follow the page's state. Text is only ever set as text, so a file's name cannot become markup.

const watchers = [];
let siblings = watchers;

/** Write a value as JSON with sorted keys, so that equal values give equal text. */
export function keyOf(value) {
  const isRecord = (each) => each?.constructor === Object;
  return JSON.stringify(value, (_, each) => (isRecord(each) ? Object.fromEntries(Object.entries(each).sort()) : each));
}

/** Call `act` with what `read` gives, now and whenever that changes. Watchers that it makes last until its next call. */
export function watch(read, act) {
  let last = null;
  let children = [];
  const check = () => {
    const value = read();
    if (keyOf(value) === last) return children.forEach((child) => child());
    const outer = siblings;
    [last, children] = [keyOf(value), []];
    siblings = children;
    act(value);
    siblings = outer;
  };
  siblings.push(check);
  check();
}

/** Bring the page up to date. Every event's handler is followed by this. */
export function refresh() {
  watchers.forEach((check) => check());
}

/** Make an element, as h("p.hint", {hidden: () => isDone}, "Text"). A function as a property or a child is watched. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  node.append(...nodesOf(children));
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) listen(node, name.slice(2), value);
    else if (value instanceof Function) watch(value, (current) => assign(node, name, current));
    else assign(node, name, value);
  }
  return node;
}

/** Make content that is built again whenever what `read` gives changes. */
export function region(read, build) {
  const node = h("div.region");
  watch(read, (value) => node.replaceChildren(...nodesOf([build(value)])));
  return node;
}

/** Make a button. Its `kind` is one or more classes, such as ".primary". */
export function button(label, onclick, { kind = "", ...properties } = {}) {
  return h(`button${kind}`, { type: "button", onclick, ...properties }, label);
}

/** Show a modal dialog. `build` gets the function that closes it, and the promise gives what that is called with. */
export function modal(title, build) {
  return new Promise((resolve) => {
    let [isOpen, answer] = [true, undefined];
    const close = (given) => {
      answer = given;
      dialog.close();
    };
    const onclose = () => {
      isOpen = false;
      dialog.remove();
      resolve(answer);
    };
    const content = region(
      () => isOpen,
      () => isOpen && build(close),
    );
    const dialog = h("dialog", { "aria-label": title, onclose }, h("h2", title), content);
    document.body.append(dialog);
    dialog.showModal();
  });
}

function nodesOf(children) {
  const shown = children.flat(Infinity).filter(Boolean);
  return shown.map((child) => (child instanceof Function ? watchedText(child) : child));
}

function watchedText(read) {
  const node = new Text();
  watch(read, (text) => (node.data = text ?? ""));
  return node;
}

function listen(node, type, handle) {
  node.addEventListener(type, (event) => {
    const result = handle(event);
    refresh();
    if (result instanceof Promise) result.finally(refresh);
  });
}

function assign(node, name, value) {
  if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (name.includes("-") || name === "role") node.setAttribute(name, value);
  else if (value !== undefined) node[name] = value;
}
