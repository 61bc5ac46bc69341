// Shows how far each topic's migration has come. The bridge asks Kafka only while a page asks it.

import { append, byId, fromTemplate, isSelected, setText, showCommands } from "./dom.js";
import { clock, count, exact, visible } from "./format.js";

const steps = ["not-started", "backfilling", "mirrored", "moving-groups", "moving-producers", "winding-down", "retirable"];
const answers = { yes: "Yes", no: "No", "cannot-tell": "Cannot tell" };
const groupPhases = { "on-kafka": "on Kafka", "on-pubsub": "on Pub/Sub" };
const answerMillis = 25000;

const words = (phase) => visible(phase).replaceAll("-", " ");
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export class Migration {
  #section = byId("migration");
  #list = byId("topics");
  #filter = byId("filter");
  #rows = new Map();

  constructor() {
    this.#filter.addEventListener("input", () => this.#applyFilter());
    addEventListener("hashchange", () => this.#applyFilter());
    byId("to-migration").addEventListener("click", () => this.#section.scrollIntoView());
  }

  // ask returns null without a usable answer. What is shown then stays, with its time.
  async ask() {
    try {
      return await (await fetch("page/migration", { signal: AbortSignal.timeout(answerMillis) })).json();
    } catch {
      return null;
    }
  }

  show(report) {
    if (!report?.topics) return;
    this.#section.hidden = byId("to-migration").hidden = false;
    setText(byId("looked"), `As Kafka told it at ${clock(Date.parse(report.time))}`);
    setText(byId("progress"), report.error ? sentence(visible(report.error)) : progress(report.topics));
    if (isSelected(this.#list)) return;

    // Unchanged rows keep their elements, so the reader's place and focus stay.
    const rows = new Map();
    for (const topic of report.topics) {
      const key = JSON.stringify(topic);
      rows.set(key, this.#rows.get(key) ?? topicRow(topic));
    }
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    [...rows.values()].forEach((row, i) => {
      if (this.#list.children[i] !== row) this.#list.insertBefore(row, this.#list.children[i] ?? null);
    });
    this.#rows = rows;
    this.#applyFilter();
  }

  #applyFilter() {
    const wanted = this.#filter.value.toLowerCase().split(/\s+/);
    for (const row of this.#rows.values()) row.hidden = !wanted.every((word) => row.textContent.toLowerCase().includes(word));
  }
}

function progress(topics) {
  const phases = new Set([...steps, ...topics.map((topic) => topic.phase)]);
  return [...phases]
    .map((phase) => [topics.filter((topic) => topic.phase === phase).length, words(phase)])
    .filter(([n]) => n > 0)
    .map(([n, phase]) => `${exact(n)} ${phase}`)
    .join(" · ");
}

function topicRow(topic) {
  const row = fromTemplate("topic-template");
  const part = (name) => row.querySelector(`.${name}`);
  row.dataset.phase = topic.phase;
  part("topic").textContent = visible(topic.topic);
  part("via").textContent = [topic.route !== topic.topic && `route ${visible(topic.route)}`, topic.lag_records > 0 && `lag ${count(topic.lag_records)}`]
    .filter(Boolean)
    .join(" · ");
  part("phase").textContent = sentence(words(topic.phase));
  const reached = steps.indexOf(topic.phase);
  if (reached >= 0) steps.slice(1).forEach((_, i) => append(part("steps"), "i").classList.toggle("reached", i < reached));

  for (const group of topic.groups) {
    const chip = append(part("groups"), "span", `${visible(group.group)} ${groupPhases[group.phase] ?? words(group.phase)}`);
    chip.dataset.phase = group.phase;
  }
  if (topic.groups.length === 0) part("groups").textContent = "None configured";
  part("producers").textContent = sentence(`${topic.producers.writing === "cannot-tell" ? "cannot tell: " : ""}${visible(topic.producers.detail)}`);
  append(part("retire"), "b", answers[topic.retire.answer]);
  if (topic.retire.reasons.length > 0) append(part("retire"), "span", `: ${visible(topic.retire.reasons.join("; "))}`);
  showCommands(part("next"), visible(topic.next_step));
  return row;
}
