// One line: its image, its text, and saving that text.

import { find, markWords, say } from "./dom.js";
import { Conflict, Offline, address, call } from "./server.js";

const SAVE_DELAY_MS = 200;
const TALLEST_IMAGE = 76, LARGEST_ZOOM = 3; // pixels, and times
const FONT_SIZES = [13, 46], USUAL_FONT_SIZE = 28;
const FIELD_PADDING = 9, ROOM_TO_TYPE = 44; // pixels
const WIDEST_SPACING = 0.12; // in ems
const STATE_NAMES = { edited: "saved", checked: "✓ checked", aligned: "✓ aligned", skipped: "skipped", rejected: "rejected" };

const ruler = document.createElement("canvas").getContext("2d");
const wordsOf = (text) => new Set(text.normalize().split(/\s+/));

export class Card {
  #timer = null;
  #saving = Promise.resolve();
  #conflict = null;

  constructor(line) {
    this.element = find("#card").content.firstElementChild.cloneNode(true);
    this.input = find("input", this.element);
    this.image = find("img", this.element);
    this.id = line.id;
    this.isTouched = false;
    this.reset(line);
    find(".name", this.element).textContent = line.name;
    this.input.setAttribute("aria-label", `Text of ${line.name}`);
    this.image.classList.toggle("placed", Boolean(line.place));
    this.image.addEventListener("load", () => this.fit());
    this.image.addEventListener("error", () => this.#complain("The image cannot be shown. Reject the line, or mend its file."));
    this.image.src = address(`lines/${line.id}/image`);
    this.input.addEventListener("input", () => this.#typed());
    this.input.addEventListener("blur", () => this.flush());
    this.input.addEventListener("scroll", () => this.#alignMarks());
    find(".reading button", this.element).addEventListener("click", () => this.takeReading());
    find(".theirs", this.element).addEventListener("click", () => this.#resolve(false));
    find(".mine", this.element).addEventListener("click", () => this.#resolve(true));
  }

  /** Whether leaving the page now would lose some typing. */
  get isUnsaved() {
    return this.element.classList.contains("unsaved");
  }

  /** Starts from this state of the line. `original` is what Esc and undo go back to. */
  reset(line) {
    this.line = this.original = line;
    this.input.value = line.proposal;
    this.element.classList.remove("unsaved");
    this.#show();
    this.fit();
  }

  insert(text) {
    this.input.focus();
    // Unlike setRangeText, this keeps the field's own undo history.
    if (!document.execCommand("insertText", false, text)) {
      this.input.setRangeText(text, this.input.selectionStart, this.input.selectionEnd, "end");
      this.#typed();
    }
  }

  takeReading() {
    if (!this.original.reading) return;
    this.input.select();
    this.insert(this.original.reading);
  }

  flush() {
    if (this.#timer !== null || (this.isUnsaved && !this.#conflict)) this.save("edited", this.input.value);
  }

  async discardTyping() {
    if (this.#conflict) return this.#resolve(false);
    if (this.input.value === this.original.proposal && this.line.version === this.original.version) return;
    const original = this.original;
    if (await this.save(original.status, original.text)) this.reset({ ...original, version: this.line.version });
  }

  /** Resolves to whether it is on the disk. Saves go one after another, since each needs the last one's version. */
  save(status, text) {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#saving = this.#saving.then(() => this.#send(status, text));
    return this.#saving;
  }

  /** The file's text stays as it is, unless the user has typed. */
  setAside(status) {
    const hasTyped = this.input.value !== this.original.proposal || this.line.status === "edited";
    return this.save(status, hasTyped ? this.input.value : this.line.text);
  }

  /** Scales the image to the card, and the text to the image, so that each word stands under its picture. */
  fit() {
    const { naturalWidth, naturalHeight } = this.image;
    const field = find(".field", this.element);
    const room = field.clientWidth - 2 * FIELD_PADDING;
    if (!naturalWidth || room <= 0) return;
    const zoom = Math.min((room - Math.min(ROOM_TO_TYPE, room / 20)) / naturalWidth, TALLEST_IMAGE / naturalHeight, LARGEST_ZOOM);
    const width = naturalWidth * zoom;
    this.image.style.width = `${width}px`;
    this.image.style.marginInline = this.#isRightToLeft() ? `auto ${FIELD_PADDING}px` : `${FIELD_PADDING}px auto`;
    ruler.font = `100px ${getComputedStyle(field).fontFamily}`;
    const text = this.input.value;
    const ems = ruler.measureText(text).width / 100;
    const largest = Math.max(Math.min(FONT_SIZES[1], naturalHeight * zoom * 0.8), FONT_SIZES[0]);
    const size = ems ? Math.min(Math.max(width / ems, FONT_SIZES[0]), largest) : USUAL_FONT_SIZE;
    // What the size cannot make up goes between the letters, or between the words where letters join.
    const slack = Math.max(width - ems * size, 0);
    const [property, gaps, most] = /^[\0-\u052f\u1d00-\u2e7f\ua720-\ua7ff]*$/.test(text)
      ? ["letterSpacing", text.length, WIDEST_SPACING * size]
      : ["wordSpacing", text.split(" ").length - 1, size];
    Object.assign(field.style, { fontSize: `${size}px`, letterSpacing: "", wordSpacing: "" });
    field.style[property] = `${gaps ? Math.min(slack / gaps, most) : 0}px`;
  }

  async #send(status, text) {
    if (this.#conflict) return false;
    const wasRightToLeft = this.#isRightToLeft();
    try {
      this.line = await call("PUT", `lines/${this.id}`, { body: { version: this.line.version, status, text } });
      this.element.classList.remove("unsaved");
      this.#complain(null);
      return true;
    } catch (problem) {
      // Only typing is saved again later. A verdict that failed must not turn a raw reading into an edit.
      if (status === "edited" || problem instanceof Conflict || this.input.value !== this.line.proposal) {
        this.element.classList.add("unsaved");
      }
      if (problem instanceof Conflict) this.#showConflict(problem.line, status, text);
      else this.#complain(problem instanceof Offline ? `Not saved. ${problem.message}` : problem.message);
      return false;
    } finally {
      this.#show();
      if (wasRightToLeft !== this.#isRightToLeft()) this.fit();
    }
  }

  #showConflict(line, status, text) {
    this.#conflict = { line, status, text };
    const box = find(".conflict", this.element);
    const verdict = ["checked", "skipped", "rejected"].includes(line.status) ? `It is now ${line.status}` : "It is unchecked";
    find(".now", box).textContent = line.text ? `${verdict}, and its file says:` : `${verdict}, and has no text.`;
    find("bdi", box).textContent = line.text ?? "";
    box.hidden = false;
  }

  #resolve(keepsMine) {
    const { line, status, text } = this.#conflict;
    this.#conflict = null;
    find(".conflict", this.element).hidden = true;
    if (keepsMine) {
      this.line = this.original = line;
      this.save(status, ["edited", "checked"].includes(status) ? this.input.value : text);
    } else {
      this.reset(line);
    }
    this.input.focus();
  }

  #typed() {
    this.isTouched = true;
    this.#show();
    if (this.input.scrollWidth > this.input.clientWidth) this.fit();
    // Not put off by further typing, so that the disk is never far behind.
    this.#timer ??= setTimeout(() => this.flush(), SAVE_DELAY_MS);
  }

  #isRightToLeft() {
    return this.line.right_to_left ?? this.input.matches(":dir(rtl)");
  }

  #show() {
    const { line, original, input } = this;
    const marks = find(".marks", this.element);
    this.element.dataset.status = line.status;
    find(".state", this.element).textContent = this.isUnsaved ? "not saved" : (STATE_NAMES[line.status] ?? "");
    find(".test", this.element).hidden = !line.is_test;
    find(".suggested", this.element).hidden = !line.is_suggestion;
    input.dir = marks.dir = line.right_to_left === null ? "auto" : line.right_to_left ? "rtl" : "ltr";
    find(".reading", this.element).dir = this.#isRightToLeft() ? "rtl" : "ltr";
    const isOpen = line.status === "unchecked" || line.status === "edited" || line.status === "skipped";
    const reading = isOpen && original.reading !== input.value ? original.reading : null;
    const [typed, read, proposed] = [input.value, reading ?? "", original.proposal].map(wordsOf);
    const isDoubted = (word) => (reading ? proposed.has(word) && !read.has(word) : original.unsure.includes(word));
    markWords(marks, input.value, (word) => isOpen && isDoubted(word.normalize()));
    find(".reading", this.element).hidden = !reading;
    markWords(find(".reading bdi", this.element), reading ?? "", (word) => !typed.has(word));
    this.#alignMarks();
  }

  #alignMarks() {
    find(".marks", this.element).scrollLeft = this.input.scrollLeft;
  }

  #complain(message) {
    say(find(".problem", this.element), message);
  }
}
