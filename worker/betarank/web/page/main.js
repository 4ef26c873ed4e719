// Keeps the thread that the address names fresh, and wires up the header's controls.

import { address, addressWith, go } from "./address.js";
import { asFault, Fault } from "./api.js";
import { Board } from "./board.js";
import { $, choose, holdClick } from "./dom.js";
import { finder } from "./finder.js";
import { health } from "./health.js";
import { draw } from "./lines.js";
import { METHODS, offerMethods } from "./methods.js";
import { readMoment } from "./moment.js";
import { standStill } from "./motion.js";
import { paused, Poll, togglePause } from "./poll.js";
import { report, showStatus } from "./status.js";
import { TOP } from "./view.js";

const REFRESH_MS = 1000;

const poll = new Poll(refresh, () => REFRESH_MS);
let board = null;
/** Whether the board's thread has ever been there. */
let wasFound = false;

async function refresh(signal) {
  const { thread, ...wanted } = wantedByAddress();
  if (thread !== board?.view.thread) open(thread);
  if (!thread) return report("thread", { notice: "No threads yet. They appear here as votes arrive." });

  const held = paused && board.moment?.sort === wanted.sort ? board.moment : undefined;
  const moment = await readMoment(board.view, { ...wanted, held, inUse: board.inUse() }, signal).catch(asFault);
  signal.throwIfAborted();
  if (moment instanceof Fault) return explain(moment);
  wasFound = true;
  board.show(moment);
  choose($("sort"), moment.groups.get(TOP).method);
  choose($("method"), moment.rivals.method);
  report("thread", { notice: board.brokenLink });
}

/** A method that the page does not know counts as none given. An empty `beside` turns the comparison off. */
function wantedByAddress() {
  const { thread, sort, beside, comment } = address();
  return {
    thread,
    sort: METHODS.has(sort) ? sort : null,
    beside: METHODS.has(beside) || beside === "" ? beside : null,
    linked: comment || null,
  };
}

function open(thread) {
  board?.hide();
  [board, wasFound] = [new Board(thread, () => poll.now()), false];
  document.title = thread ? `${thread} · betarank` : "betarank";
  report("thread", { state: "Loading" });
}

/** The last rankings stay through an outage, but not when their thread is gone. */
function explain({ status, message }) {
  if (status === 404) board.hide();
  const notice = status === 404 && wasFound ? "This thread has been deleted or hidden." : message;
  report("thread", { state: status ? "Waiting" : "Offline", notice });
}

for (const [menu, parameter] of [[$("sort"), "sort"], [$("method"), "beside"]]) {
  offerMethods(menu);
  menu.onchange = () => go(addressWith({ [parameter]: menu.value }));
}
$("pause").onclick = () => {
  togglePause();
  standStill();
  draw();
  showStatus();
};
addEventListener("pointerdown", holdClick);
addEventListener("popstate", () => poll.now());
for (const each of [finder, poll, health]) each.now();
