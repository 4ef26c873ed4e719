// Finding a thread, and keeping it fresh. The address holds the thread and the other method.

import { showBeside } from "./beside.js";
import { count, Group } from "./group.js";
import { say } from "./list.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 20000;
const THREADS_SHOWN = 8;

const $ = (id) => document.getElementById(id);
const address = () => new URLSearchParams(location.search);
const seed = Math.floor(Math.random() * 2 ** 32);
const pairwiseClaim = $("claim").textContent;

let shown = null; // { thread, group }
let listed = "";
let paused = false;
let wake = () => {};

async function get(path, parameters) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.message), { answered: true });
  return body;
}

function addressWith(name, value) {
  const parameters = address();
  parameters.set(name, value);
  return `?${parameters}`;
}

function go(name, value) {
  history.pushState(null, "", addressWith(name, value));
  wake();
}

async function showThreads() {
  const { threads } = await get("threads", { start: $("search").value, limit: THREADS_SHOWN });
  const ids = threads.map(({ thread }) => thread);
  if (!address().get("thread") && ids.length) history.replaceState(null, "", addressWith("thread", ids[0]));
  const listing = JSON.stringify([ids, Boolean($("search").value)]);
  if (listing !== listed) {
    listed = listing;
    $("threads").replaceChildren(...ids.map(threadLink));
    if (!ids.length && $("search").value) $("threads").append("No thread's id starts like that.");
  }
  for (const link of $("threads").children) link.ariaCurrent = link.textContent === address().get("thread");
}

function threadLink(thread) {
  const link = Object.assign(document.createElement("a"), { textContent: thread, href: addressWith("thread", thread) });
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go("thread", thread);
  };
  return link;
}

async function showThread(thread) {
  const read = (parameters) => get("ranking", { thread, ...parameters });
  if (shown?.thread !== thread) {
    shown?.group.element.remove();
    shown = { thread, group: new Group("", read, () => wake()) };
    $("own").append(shown.group.element);
    $("board").hidden = true;
    say($("thread"), thread);
    document.title = `${thread} · betarank`;
  }
  const { group } = shown;
  const { total, method: own } = await group.refresh();
  $("board").hidden = false;
  say($("summary"), `${count(total, "comment", "comments")}, by ${own}`);
  say($("claim"), own === "pairwise" ? pairwiseClaim : `Comments in the order of the ${own} method.`);

  $("method").value = address().get("beside") ?? (own === "average" ? "pairwise" : "average");
  const method = $("method").value;
  say($("about"), $("method").selectedOptions[0]?.dataset.about ?? "");
  let rivals = [];
  try {
    if (method) rivals = (await read({ method, limit: group.limit, seed })).comments;
  } finally {
    showBeside(rivals, group.rows);
  }
}

async function refresh() {
  let [state, notice] = ["Live", ""];
  try {
    await showThreads();
    const thread = address().get("thread");
    if (thread) await showThread(thread);
    else notice = "No threads yet. They appear here as votes arrive.";
  } catch (error) {
    [state, notice] = error.answered ? ["Waiting", error.message] : ["Offline", "The server does not answer. Trying again."];
  }
  say($("state"), paused ? "Paused" : state);
  $("state").classList.toggle("live", !paused && state === "Live");
  say($("notice"), notice);
}

$("search").oninput = onpopstate = () => wake();
document.onvisibilitychange = () => paused || wake();
$("method").onchange = () => go("beside", $("method").value);
$("finder").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("search").value;
  const first = $("threads").firstElementChild?.textContent;
  if (typed) go("thread", first?.startsWith(typed) ? first : typed);
};
$("pause").onclick = () => {
  paused = !paused;
  say($("pause"), paused ? "Resume" : "Pause");
  wake();
};

// One refresh at a time, so that a slow answer never overwrites a newer one.
for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  await refresh();
  const timer = paused || document.hidden ? null : setTimeout(wake, REFRESH_MS);
  await woken;
  clearTimeout(timer);
}
