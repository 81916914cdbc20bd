// Connects the keys and buttons to the lines, and keeps the page in step with the server.

import { element, find, say } from "./dom.js";
import { LineList } from "./list.js";
import { showEmpty, showStatus } from "./panels.js";
import { Offline, address, call, tab } from "./server.js";

const POLL_MS = 1000, BUSY_POLL_MS = 400;
const PALETTE_KEYS = 9;
// On a Mac, Option with a letter types a character, and Control is free.
const isMac = /Mac|iPhone|iPad/.test(navigator.platform);
const hasModifier = (event) => (isMac ? event.ctrlKey && !event.altKey : event.altKey && !event.ctrlKey) && !event.metaKey;
const fromThisTab = { parameters: [["tab", tab]] };

let status = null;
const list = new LineList((hasVerdict) => {
  find("[data-action=undo]").disabled = !list.canUndo;
  if (status) showEmpty(status, list);
  if (hasVerdict) refresh();
});

const actions = {
  accept: () => list.decide("checked"),
  skip: () => list.decide("skipped"),
  reject: () => list.decide("rejected"),
  undo: () => list.undo(),
  page: () => showPage(list.current?.line),
  reading: () => list.current?.takeReading(),
};
const ACTIONS_BY_KEY = { s: actions.skip, r: actions.reject, z: actions.undo, p: actions.page, m: actions.reading };

async function refresh() {
  try {
    await take(await call("GET", "status", fromThisTab));
    say(find("#offline"), null);
  } catch (problem) {
    const advice = " All accepted lines are saved. To go on, run “netwright ocr review” and open the address that it prints.";
    say(find("#offline"), problem.message + (problem instanceof Offline ? advice : ""));
    // A run does not outlive its server.
    if (problem instanceof Offline && ["running", "stopping"].includes(status?.run?.phase)) {
      status.run.phase = "stopped";
      showStatus(status);
    }
  }
}

async function take(news) {
  const isBusy = news.activity.what !== "idle";
  const hasNewOrder = isBusy || news.generation !== status?.generation;
  status = news;
  list.awaitsReadings = isBusy && Boolean(news.model);
  showStatus(status);
  showPalette(status.palette);
  await list.refill(hasNewOrder);
  showEmpty(status, list);
}

async function poll() {
  await refresh();
  setTimeout(poll, list.cards.length ? POLL_MS : BUSY_POLL_MS);
}

function showPalette(characters) {
  const palette = find("#palette");
  const shown = JSON.stringify(characters);
  if (palette.shown === shown) return;
  palette.shown = shown;
  palette.replaceChildren(
    ...characters.map(({ text, label, name }, index) => {
      const button = element("button", label);
      Object.assign(button, { type: "button", title: name, ariaLabel: name, tabIndex: index ? -1 : 0 });
      if (index < PALETTE_KEYS) button.dataset.digit = index + 1;
      button.addEventListener("click", () => list.current?.insert(text));
      return button;
    }),
  );
}

function showPage(line) {
  if (!line?.place) return;
  const { file, number, size: [width, height], box: [left, top, right, bottom] } = line.place;
  const share = (part, whole) => `${(100 * part) / whole}%`;
  find("#page-title").textContent = number > 1 ? `${file}, page ${number}` : file;
  find("#page .problem").hidden = true;
  find("#page .sheet").hidden = false;
  Object.assign(find("#page .sheet").style, { aspectRatio: `${width} / ${height}`, maxWidth: `${width}px` });
  find("#page img").src = address(`lines/${line.id}/page`);
  Object.assign(find("#page .frame").style, {
    left: share(left, width),
    top: share(top, height),
    width: share(right - left, width),
    height: share(bottom - top, height),
  });
  find("#page").showModal();
  find("#page .frame").scrollIntoView({ block: "center" });
}

function actionFor(event) {
  if (hasModifier(event)) {
    // By the letter where the layout has Latin ones, and else by the key's place.
    const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", "");
    const digit = /^Digit([1-9])$/.exec(event.code)?.[1];
    return digit ? () => find(`#palette [data-digit="${digit}"]`)?.click() : ACTIONS_BY_KEY[letter.toLowerCase()];
  }
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return undefined;
  if (event.target.closest("#palette")) {
    const neighbour = { ArrowLeft: event.target.previousElementSibling, ArrowRight: event.target.nextElementSibling }[event.key];
    return neighbour ? () => neighbour.focus() : undefined;
  }
  // After a click beside the lines, Enter leads back to the text.
  if (event.target === document.body && event.key === "Enter") return () => list.current?.input.focus();
  if (event.target !== list.current?.input) return undefined;
  const moves = { ArrowUp: () => list.move(-1), ArrowDown: () => list.move(1) };
  return { Enter: actions.accept, Escape: () => list.current.discardTyping(), ...moves }[event.key];
}

async function press(path) {
  try {
    say(find("#train-error"), null);
    await call("POST", path, fromThisTab);
    await refresh();
  } catch (problem) {
    say(find("#train-error"), problem.message);
  }
  list.current?.input.focus({ preventScroll: true });
}

function showView(view) {
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = String(button.dataset.view === view);
  list.show(view);
}

document.addEventListener("keydown", (event) => {
  // While an input method composes, Enter and the arrows are its own.
  const action = !event.isComposing && event.keyCode !== 229 && !find("dialog[open]") && actionFor(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not pass verdicts on lines that nobody has seen.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
for (const button of document.querySelectorAll("[data-action]")) button.addEventListener("click", actions[button.dataset.action]);
for (const button of document.querySelectorAll("nav button")) button.addEventListener("click", () => showView(button.dataset.view));
for (const key of document.querySelectorAll("[data-key]")) key.textContent = `${isMac ? "Ctrl" : "Alt"} ${key.dataset.key}`;
find("#tools").addEventListener("mousedown", (event) => event.preventDefault()); // The caret stays in the text.
find("#train").addEventListener("click", () => press("train"));
find("#stop").addEventListener("click", () => press("stop"));
find("#accept-rest").addEventListener("click", () => Object.assign(find("#confirm"), { returnValue: "" }).showModal());
find("#confirm").addEventListener("close", async ({ target }) => {
  if (target.returnValue !== "yes") return;
  await press("accept-transcriptions");
  showView("queue");
});
find("#page").addEventListener("click", ({ target, currentTarget }) => target === currentTarget && target.close());
find("#page img").addEventListener("error", () => {
  find("#page .sheet").hidden = true;
  find("#page .problem").hidden = false;
});
addEventListener("beforeunload", (event) => {
  const isTraining = status?.run?.phase === "running";
  if (isTraining || list.cards.some((card) => card.isUnsaved)) event.preventDefault();
});
addEventListener("pagehide", () => {
  list.cards.forEach((card) => card.flush());
  call("POST", "leave", fromThisTab).catch(() => {});
});
poll();
