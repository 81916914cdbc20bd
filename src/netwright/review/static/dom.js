// Users' text only ever reaches the page as text nodes, through these and textContent.

export const find = (selector, within = document) => within.querySelector(selector);

export function element(name, text, className) {
  const made = document.createElement(name);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

/** Leaves equal text alone, or a screen reader would repeat it at every poll. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Shows the element with this text, or hides it if there is none. */
export function say(target, text) {
  setText(target, text ?? "");
  target.hidden = !text;
}

export function markWords(target, text, isMarked) {
  const parts = text.split(/(\s+)/);
  target.replaceChildren(...parts.map((part) => (part.trim() && isMarked(part) ? element("mark", part) : part)));
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
