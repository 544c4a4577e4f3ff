// The rebuild button, and the banner with a build's progress and outcome.

import { byId, duration, element, number } from "./dom.js";

let dismissed = sessionStorage.getItem("dismissed");

export function showBuild({ build, dataset, is_built }) {
  const isRunning = build.state === "running";
  const warnings = build.summary?.warnings ?? (build.state === "idle" && dataset?.warnings) ?? [];
  const rebuild = byId("rebuild");
  rebuild.textContent = isRunning ? "Building…" : dataset ? "Rebuild" : "Build";
  rebuild.disabled = isRunning;
  rebuild.classList.toggle("primary", !(dataset && is_built));
  rebuild.title = is_built ? "" : "The dataset does not have the latest decisions yet";

  const lines = [headline(build), ...(warnings || []).map(warning)].filter(Boolean);
  const news = JSON.stringify([build.number, lines.map((line) => line.textContent)]);
  // A screen reader would read the news again at every change.
  if (byId("build-news").dataset.news !== news) byId("build-news").replaceChildren(...lines);
  byId("build-news").dataset.news = news;
  byId("build").hidden = !lines.length || news === dismissed;
  byId("build-steps").replaceChildren(...(build.steps ?? []).map(progressOf));
  byId("accept").hidden = !build.error?.includes("--accept-changes");
  byId("dismiss").hidden = isRunning;
}

const warning = (text) => element("p", { className: "warning" }, text);

function headline({ state, error, summary }) {
  if (state === "running") return element("p", {}, "Building. You can go on deciding meanwhile.");
  if (state === "failed")
    return warning(`The build failed, and the dataset is as it was: ${error}`);
  if (state !== "done") return null;
  const changes = Object.entries(summary.changes).map(
    ([kind, count]) => `${number(count)} ${kind}`,
  );
  return element("p", {}, `Built: ${changes.join(", ")}.`);
}

function progressOf({ name, done, total, seconds_left }) {
  if (!total) return element("span", { className: "soft" }, `${name}…`);
  const bar = element("progress", { max: total, value: done });
  const left = seconds_left ? `, about ${duration(seconds_left)} left` : "";
  return element(
    "label",
    { className: "soft" },
    `${name} `,
    bar,
    ` ${number(done)}/${number(total)}${left}`,
  );
}

byId("dismiss").onclick = () => {
  dismissed = byId("build-news").dataset.news;
  sessionStorage.setItem("dismissed", dismissed);
  byId("build").hidden = true;
};
