// The lines on the screen, which one is current, and the verdicts on them.

import { Card } from "./card.js";
import { find } from "./dom.js";
import { call } from "./server.js";

const KEPT_ABOVE = 1, KEPT_BELOW = 4;
const MOST_UNDONE = 200;

export class LineList {
  cards = [];
  current = null;
  view = "queue";
  /** Until the model has read some lines, the queue has no order worth showing. */
  awaitsReadings = false;
  isLoaded = false;
  #history = [];
  #lastId = 0;
  #work = Promise.resolve();
  #isDeciding = false;

  /** `changed` is called after each change, with whether a line got a verdict. */
  constructor(changed) {
    this.changed = changed;
    this.element = find("#lines");
    this.tools = find("#tools");
    new ResizeObserver(() => this.cards.forEach((card) => card.fit())).observe(find("header"));
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  show(view) {
    return this.#inTurn(async () => {
      this.view = view;
      this.#lastId = 0;
      this.isLoaded = false;
      this.#drop(this.cards.filter((card) => !card.isUnsaved));
      await this.#fill();
    });
  }

  /** With `anew`, the untouched lines below the current one give way to those that now come first. */
  refill(anew = false) {
    return this.#inTurn(() => this.#fill(anew && this.view === "queue"));
  }

  move(step) {
    const card = this.cards[this.cards.indexOf(this.current) + step];
    if (!card) return;
    this.#choose(card, true);
    this.refill();
  }

  /** It moves on only once the verdict is on the disk. */
  async decide(status) {
    const card = this.current;
    if (!card || this.#isDeciding || !card.image.complete) return;
    this.#isDeciding = card.input.readOnly = true;
    const before = card.original;
    const typed = card.input.value;
    const isSaved = await (status === "checked" ? card.save(status, typed) : card.setAside(status));
    this.#isDeciding = card.input.readOnly = false;
    if (!isSaved) return;
    card.isTouched = true;
    card.original = { ...card.line, proposal: typed };
    this.#history = [...this.#history.slice(1 - MOST_UNDONE), { card, before, typed }];
    find("#announcer").textContent = `${card.line.name} ${status}`;
    const next = () => this.cards[this.cards.indexOf(card) + 1];
    if (!next()) await this.refill();
    if (next()) this.#choose(next(), true);
    else this.#drop(this.cards.filter((other) => !other.isUnsaved));
    this.#drop(this.cards.slice(0, Math.max(this.cards.indexOf(this.current) - KEPT_ABOVE, 0)).filter((old) => !old.isUnsaved));
    this.current?.element.scrollIntoView({ block: "nearest" });
    this.changed(true);
    await this.refill();
  }

  /** Takes back the last verdict. What was typed stays, and Esc then discards that too. */
  async undo() {
    if (!this.canUndo || this.#isDeciding) return;
    const { card, before, typed } = this.#history.pop();
    this.#isDeciding = true;
    if (!this.cards.includes(card)) {
      this.#drop(this.cards.filter((other) => other.id === card.id));
      this.cards.unshift(card);
      this.element.prepend(card.element);
    }
    card.original = before;
    card.input.value = typed;
    await (typed === before.proposal ? card.save(before.status, before.text) : card.save("edited", typed));
    this.#isDeciding = false;
    this.#choose(card, true);
    find("#announcer").textContent = `The verdict on ${card.line.name} is undone`;
    this.changed(true);
  }

  #inTurn(task) {
    // A failed request is tried again at the next poll, which also reports it.
    return (this.#work = this.#work.then(task).catch(() => {}));
  }

  #below() {
    return this.cards.slice(this.cards.indexOf(this.current) + 1);
  }

  async #fill(anew = false) {
    const isStale = (card) => anew && !card.isTouched && this.#below().includes(card);
    const kept = this.cards.filter((card) => !isStale(card));
    const count = KEPT_BELOW + (this.current ? 0 : 1) - this.#below().filter((card) => !isStale(card)).length;
    if (count <= 0) return;
    const which = this.view === "queue" ? kept.map((card) => ["shown", card.id]) : [["status", this.view], ["after", this.#lastId]];
    let lines = await call("GET", "lines", { parameters: [["count", count], ...which] });
    this.#lastId = lines.at(-1)?.id ?? this.#lastId;
    if (this.view === "queue" && this.awaitsReadings) lines = lines.filter((line) => line.is_read || line.status === "edited");
    const isUnchanged = (card) => lines.some((line) => JSON.stringify(line) === JSON.stringify(card.line));
    this.#drop(this.cards.filter((card) => isStale(card) && !isUnchanged(card)));
    for (const line of lines.filter(({ id }) => !this.cards.some((card) => card.id === id))) this.#append(new Card(line));
    if (!this.current && this.cards.length) {
      this.#choose(this.cards[0], document.activeElement === document.body || Boolean(document.activeElement.closest("nav")));
    }
    this.isLoaded = true;
    this.changed(false);
  }

  #append(card) {
    this.cards.push(card);
    this.element.append(card.element);
    card.input.addEventListener("focus", () => this.#choose(card, false));
    card.image.addEventListener("click", () => {
      const wasCurrent = card === this.current;
      this.#choose(card, true);
      if (wasCurrent) find("[data-action=page]", this.tools).click();
    });
  }

  #choose(card, takesFocus) {
    if (card !== this.current) {
      this.current?.element.classList.remove("current");
      this.current = card;
      card.element.classList.add("current");
      card.element.append(this.tools);
      this.tools.hidden = false;
      find("[data-action=page]", this.tools).hidden = !card.line.place;
      this.cards.forEach((other) => other.fit()); // A narrow window shows only the nearest.
    }
    if (takesFocus) {
      card.input.focus({ preventScroll: true });
      card.element.scrollIntoView({ block: "nearest" });
    }
  }

  #drop(cards) {
    for (const card of cards) {
      card.flush();
      if (card === this.current) {
        card.element.classList.remove("current");
        this.current = null;
        this.tools.hidden = true;
        document.body.append(this.tools);
      }
      card.element.remove();
    }
    this.cards = this.cards.filter((card) => !cards.includes(card));
  }
}
