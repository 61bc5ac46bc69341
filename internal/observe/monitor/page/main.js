// Polls the bridge and hands each answer to the summary and the table.

import { byId, setText } from "./dom.js";
import { clock } from "./format.js";
import { Migration } from "./migration.js";
import { Model } from "./model.js";
import { showLost, showSummary } from "./summary.js";
import { Table } from "./table.js";

const answerMillis = 8000;
const model = new Model();
const table = new Table();
const migration = new Migration();
let paused = false;
let lastAnswer = null;

function showConnection(text, lost = false) {
  setText(byId("connection"), text);
  document.body.classList.toggle("lost", lost);
}

// ask returns null if the bridge, or a proxy before it, gives no usable answer.
async function ask() {
  try {
    const response = await fetch(`page/update?${model.query}`, { signal: AbortSignal.timeout(answerMillis) });
    const update = await response.json();
    return update.history ? update : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const update = await ask();
  if (paused) return;
  if (!update) {
    showConnection(lastAnswer ? `No answer since ${clock(lastAnswer)}` : "No answer", true);
    showLost(lastAnswer);
    return;
  }
  lastAnswer = Date.now();
  model.absorb(update);
  showConnection("Live");
  showSummary(model);
  table.show(model);
}

async function poll() {
  try {
    if (!paused) await refresh();
  } finally {
    setTimeout(poll, model.report?.history.interval_ms ?? 1000);
  }
}

// pollMigration has its own loop, since Kafka can be slow to answer. A tab in the background costs Kafka nothing.
async function pollMigration() {
  try {
    const report = paused || document.hidden ? null : await migration.ask();
    if (!paused) migration.show(report);
  } finally {
    setTimeout(pollMigration, model.report?.history.interval_ms ?? 1000);
  }
}

byId("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  showConnection(paused ? `Paused at ${clock(Date.now())}` : "Connecting");
});

poll();
pollMigration();
