// Draws a series into an <svg>, from zero to its peak, stretched to the element's size.

import { setAttribute } from "./dom.js";

export class Plot {
  #svg;
  #paths = {};

  constructor(svg) {
    this.#svg = svg;
    svg.setAttribute("viewBox", "0 0 100 100");
    svg.setAttribute("preserveAspectRatio", "none");
    for (const name of ["outage", "stop", "area", "curve"]) {
      this.#paths[name] = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
      this.#paths[name].classList.add(name);
    }
  }

  // draw thins the values to about `points`. With a `floor` under the scale, noise stays small.
  draw(frame, values, { points = Infinity, floor = 0 } = {}) {
    const peak = Math.max(0, ...values);
    const top = Math.max(peak, floor) || 1;
    const kept = thin(values, Math.max(1, Math.ceil(values.length / points)), frame.firstSample);
    const xs = kept.map(({ index }) => across(frame, index).toFixed(1));
    const curve = kept.map(({ value }, i) => `${i ? "L" : "M"}${xs[i]} ${(100 - (100 * value) / top).toFixed(1)}`).join("");
    setAttribute(this.#paths.curve, "d", curve);
    setAttribute(this.#paths.area, "d", curve && `${curve}V100H${xs[0]}Z`);
    this.#svg.classList.toggle("flat", peak === 0);
  }

  // shade marks the times at which the route was in trouble.
  shade(frame, states) {
    const bands = (...wanted) =>
      states.map((state, i) => (i > 0 && wanted.includes(state) ? `M${across(frame, i - 1)} 0H${across(frame, i)}V100H${across(frame, i - 1)}Z` : "")).join("");
    setAttribute(this.#paths.outage, "d", bands("retrying"));
    setAttribute(this.#paths.stop, "d", bands("held", "halted"));
  }
}

// across is a sample's place in the frame, from 0 to 100.
export const across = (frame, index) => (100 * (frame.times[index] - frame.from)) / (frame.to - frame.from);

// thin keeps the peak of every group of samples. Groups go by sample number, so the shape holds still as it scrolls.
function thin(values, groupSize, firstSample) {
  const kept = [];
  let peak = 0;
  values.forEach((value, index) => {
    peak = Math.max(peak, value);
    if (index === 0 || index === values.length - 1 || (firstSample + index) % groupSize === 0) {
      kept.push({ index, value: peak });
      peak = 0;
    }
  });
  return kept;
}
