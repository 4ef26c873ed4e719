// The state in the header, and the notice that explains it.

import { $, say } from "./dom.js";
import { paused } from "./poll.js";

// The header shows the state of the first report that has one.
const reports = { thread: { state: "Loading" }, health: {} };

/** Replace what `thread` or `health` has to say. If neither gives a `state`, the page is "Live". */
export function report(source, { state, notice } = {}) {
  reports[source] = { state, notice };
  showStatus();
}

export function showStatus() {
  const all = Object.values(reports);
  const state = paused ? "Paused" : (all.find(({ state }) => state)?.state ?? "Live");
  say($("state"), state);
  $("state").classList.toggle("live", state === "Live");
  $("state").classList.toggle("trouble", state === "Stalled" || state === "Offline");
  say($("pause"), paused ? "Resume" : "Pause");
  say($("notice"), all.flatMap(({ notice }) => notice || []).join("\n"));
}
