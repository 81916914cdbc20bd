// What surrounds the lines: the counts, training, and the screen for when there is no line to show.

import { counted, element, find, say, setText } from "./dom.js";
import { address } from "./server.js";

const GOOD_START = 50; // checked lines

const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const checkedCount = ({ counts }) => counts.checked + counts.aligned;

export function showStatus(status) {
  const { counts } = status;
  document.title = `${status.folder} · netwright review`;
  setText(find("#folder"), status.folder);
  for (const button of document.querySelectorAll("nav button")) {
    const view = button.dataset.view;
    const count = view === "queue" ? counts.unchecked + counts.edited : counts[view];
    setText(find(".count", button), count.toLocaleString("en"));
    if (view === "aligned" && count) button.hidden = false;
  }
  find("#transcribed").hidden = !status.has_transcriptions;
  find("#problems").hidden = !status.findings.length;
  showFindings(find("#problems ul"), status.findings);
  setText(find("#activity"), activityText(status) ?? modelText(status));
  showTraining(status);
}

export function showEmpty(status, list) {
  const isEmpty = !list.cards.length;
  find("#empty").hidden = !isEmpty;
  find("#intro").hidden = isEmpty;
  if (!isEmpty || !list.isLoaded) return;
  const [title, text] = emptyText(status, list.view);
  setText(find("#empty h2"), title);
  setText(find("#empty p"), text);
}

function emptyText(status, view) {
  const { counts } = status;
  if (view !== "queue") {
    return counts[view] ? [`That was the last ${view} line`, "Go back to “To check” for the others."] : [`No ${view} lines`, "Such lines will be listed here, so that you can change your mind."];
  }
  if (activityText(status)) return [activityText(status), "The first lines will appear in a moment."];
  if (Object.values(counts).some(Boolean)) {
    const skipped = counts.skipped ? ` ${counted(counts.skipped, "line")} that you skipped can be found under “Skipped”.` : "";
    return ["Nothing is left to check", `${counted(checkedCount(status), "line")} can be trained on.${skipped}`];
  }
  const error = status.findings.find((finding) => finding.severity === "error");
  if (error) return ["No lines to show", `${describe(error)}. ${error.advice}`];
  return ["This folder has no scans or lines", "Put images of pages or lines, or PDFs, into it. Then start the review again."];
}

function activityText({ activity: { what, done, total, pages }, model }) {
  if (what === "listing") return `Looking through the folder${done ? `: ${counted(done, "line")}` : "…"}`;
  if (what === "cutting") return `Finding the lines of scan ${done + 1} of ${total}${pages > 1 ? `: ${counted(pages, "page")}` : "…"}`;
  if (what === "reading") return `Reading with ${model}${total ? `: ${done.toLocaleString("en")} of ${counted(total, "line")}` : "…"}`;
  return null;
}

function modelText({ model }) {
  if (model) return `Lines are read with ${model}.`;
  return "Without --model, no line is read for you, and training starts from nothing, which takes many hundreds of lines.";
}

function showTraining(status) {
  const { run } = status;
  const checked = checkedCount(status);
  const isRunning = run?.phase === "running" || run?.phase === "stopping";
  const added = run ? checked - run.lines - run.test_lines : 0;
  let goal = `${checked} of about ${GOOD_START} lines for a first model.`;
  if (checked < status.fewest_lines) goal += ` You can train from ${status.fewest_lines} on.`;
  if (checked >= GOOD_START || run) goal = `${counted(checked, "line")} checked${added > 0 ? `, ${added.toLocaleString("en")} since training began` : ""}.`;
  setText(find("#goal-text"), goal);
  Object.assign(find("#goal"), { max: GOOD_START, value: checked, hidden: Boolean(run) });
  const train = find("#train");
  Object.assign(train, { hidden: isRunning, disabled: checked < status.fewest_lines });
  setText(train, run?.phase === "stopped" && !added ? "Continue training" : run?.phase === "finished" ? "Train again" : "Train");
  Object.assign(find("#stop"), { hidden: !isRunning, disabled: run?.phase === "stopping" });
  find("#run").hidden = !run;
  if (run) showRun(run, isRunning);
}

function showRun(run, isRunning) {
  const sameAdvice = run.cer > 0 && run.cer === run.start_cer ? " It reads no better yet. Check more lines." : "";
  const phases = {
    running: `Training on ${counted(run.lines, "line")}. You can go on checking.`,
    stopping: "Stopping, and saving a checkpoint…",
    stopped: "Training was stopped, with a checkpoint.",
    failed: "Training failed.",
    finished: run.is_in_use ? `Trained on ${counted(run.lines, "line")}.${sameAdvice}` : "The new model read worse, so it is not used. Check more lines.",
  };
  say(find("#run-text"), phases[run.phase]);
  const bar = find("#run-progress");
  const { samples, seconds, fraction, score } = run.progress ?? {};
  bar.hidden = !isRunning;
  if (typeof fraction === "number") bar.value = fraction;
  else bar.removeAttribute("value");
  // It moves with each poll. An animation would take its processor time from the training.
  bar.style.backgroundPositionX = `${-20 * (Math.floor(performance.now() / 1000) % 10)}%`;
  const soFar = typeof score === "number" ? ` · ${percent(score)} errors` : "";
  const detail = run.progress ? `${clock(seconds)} · ${counted(samples, "line")} seen${soFar}` : "Preparing…";
  setText(find("#run-detail"), isRunning ? detail : "");
  showFindings(find("#run-findings"), run.findings);
  find("#result").hidden = run.phase !== "finished";
  if (run.phase === "finished") showResult(run);
}

function showResult(run) {
  const hasBefore = typeof run.start_cer === "number";
  find("#before").hidden = !hasBefore;
  setText(find("#before dd"), hasBefore ? percent(run.start_cer) : "");
  setText(find("#after dd"), typeof run.cer === "number" ? percent(run.cer) : "–");
  find("#after").classList.toggle("better", hasBefore && run.cer < run.start_cer);
  const lines = run.test_lines ? counted(run.test_lines, "test line") : "a few held-out lines";
  const range = run.cer_interval ? ` On other lines, expect ${run.cer_interval.map(percent).join(" to ")}.` : "";
  setText(find("#result-detail"), `Wrong characters on ${lines}.${range}`);
  setText(find("#model-link"), run.model);
  find("#model-link").href = address(`models/${encodeURIComponent(run.model)}`);
}

function describe({ path, position, message }) {
  // A finding about several files has them in its message.
  const where = path && !message.includes(path) ? [path, position].filter(Boolean).join(", ") : "";
  return where ? `${where}: ${message}` : sentence(message);
}

function showFindings(list, findings) {
  const shown = JSON.stringify(findings);
  if (list.shown === shown) return;
  list.shown = shown;
  list.replaceChildren(
    ...findings.map((finding) => {
      const item = element("li", describe(finding), finding.severity);
      item.append(element("span", finding.advice));
      return item;
    }),
  );
}
