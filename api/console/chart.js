// One number of a table across its versions.
import { h, show, svg } from "./dom.js";
import { dateText, number } from "./widgets.js";

const WIDTH = 600;
const HEIGHT = 100;

function plot(points, key, x) {
  const top = Math.max(1, ...points.map((point) => point[key]));
  const y = (point) => (HEIGHT - 2 - (point[key] / top) * (HEIGHT - 8)).toFixed(1);
  const line = `M0,${y(points[0])} ${points.map((point) => `L${x(point)},${y(point)}`).join(" ")} H${WIDTH}`;
  return [
    svg("path", { class: "area", d: `${line} V${HEIGHT} H0 Z` }),
    svg("path", { class: "line", d: line }),
  ];
}

// `versions` ascend. The pointer or the arrow keys pick the one that the caption describes.
export function chart(label, versions, key) {
  const points = versions.filter((point) => typeof point[key] === "number");
  if (points.length === 0) return h("figure.chart", null, `${label} are not recorded.`);
  const [first, last] = [points[0], points.at(-1)];
  const x = (point) =>
    ((point.version - first.version) / (last.version - first.version || 1)) * WIDTH;
  const caption = h("figcaption", { "aria-live": "polite" });
  const marker = svg("line", { class: "marker", y1: 0, y2: HEIGHT });
  let picked;
  const pick = (index) => {
    picked = Math.max(0, Math.min(points.length - 1, index));
    const point = points[picked];
    const noun = label.toLowerCase().slice(0, point[key] === 1 ? -1 : undefined);
    for (const end of ["x1", "x2"]) marker.setAttribute(end, x(point));
    const when = h("span.muted", null, `at version ${number(point.version)}`);
    when.title = dateText(point.timestamp);
    show(caption, h("span", null, h("strong", null, number(point[key])), ` ${noun}`), when);
  };
  const attributes = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    tabindex: 0,
    "aria-label": `${label} from version ${first.version} to ${last.version}`,
    pointermove(event) {
      const box = event.currentTarget.getBoundingClientRect();
      const at = ((event.clientX - box.left) / box.width) * WIDTH;
      const distances = points.map((point) => Math.abs(x(point) - at));
      pick(distances.indexOf(Math.min(...distances)));
    },
    pointerleave: () => pick(Infinity),
    keydown: (event) => pick(picked + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0)),
  };
  pick(Infinity);
  const ends = [first, last].map((point) => h("span", null, dateText(point.timestamp)));
  const drawing = svg("svg", attributes, plot(points, key, x), marker);
  return h("figure.chart", null, caption, drawing, h("div.axis", null, ends));
}
