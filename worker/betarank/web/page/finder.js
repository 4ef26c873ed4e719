// The search field and the list of threads that match it.

import { address, addressWith, followLink, go } from "./address.js";
import { asFault, Fault, get, LIMIT_MAX } from "./api.js";
import { $, arrange, say } from "./dom.js";
import { Poll } from "./poll.js";
import { labels, number } from "./words.js";

// A search may read many ids, so it is repeated seldom, unless the page is waiting for its first thread.
const REFRESH_MS = 5000;
const WAITING_REFRESH_MS = 1000;
// Threads listed at first, and how many times as many after each "More threads".
const FIRST_LIMIT = 8;
const GROWTH = 5;
// Requests for one search. The server passes over only so many ids in each, in about a tenth of a second.
const REQUESTS_MAX = 10;

let limit = FIRST_LIMIT;
let links = new Map();
/** Whether Enter has been pressed, and waits for the search's answer. */
let entered = false;

const addressOf = (thread) => addressWith({ thread, comment: null });

export const finder = new Poll(search, () => (address().thread ? REFRESH_MS : WAITING_REFRESH_MS));

async function search(signal) {
  const text = $("search").value.trim();
  const found = await matches(text, signal).catch(asFault);
  const opens = entered;
  entered = false;
  if (found instanceof Fault) {
    // If a thread is open, its own notice already says that the server does not answer.
    if (text || !address().thread) say($("found"), found.message);
    return;
  }
  showThreads(found.ids);
  $("more-threads").hidden = !found.more || found.ids.length < limit || limit === LIMIT_MAX;
  say($("found"), outcome(text, found));
  if (found.ids.length && (opens || !address().thread)) go(addressOf(found.ids[0]), { replace: !opens });
}

/** Ids that start with the text come first, and so an exact match is the very first. */
async function matches(text, signal) {
  const queries = text ? [{ start: text }, { contains: text }] : [{}];
  const answers = await Promise.all(queries.map((query) => list(query, signal)));
  const ids = [...new Set(answers.flatMap(({ ids }) => ids))];
  return { ids: ids.slice(0, limit), more: ids.length > limit || answers.some(({ more }) => more) };
}

async function list(query, signal) {
  let [ids, after] = [[], ""];
  for (let requests = 0; requests < REQUESTS_MAX && after !== null && ids.length < limit; requests++) {
    const { threads, next } = await get("threads", { ...query, after, limit }, signal);
    [ids, after] = [[...ids, ...threads.map(({ thread }) => thread)], next];
  }
  return { ids, more: after !== null };
}

function outcome(text, { ids, more }) {
  if (more && ids.length < limit) return "There are too many threads to search them all. Type the start of the id.";
  if (more) return `These are the first ${number(ids.length)}. Type any part of an id to find another.`;
  return text && !ids.length ? "No thread's id contains that." : "";
}

function showThreads(ids) {
  links = new Map(ids.map((id) => [id, links.get(id) ?? newLink(id)]));
  labels(ids).forEach((label, index) => say(links.get(ids[index]), label));
  arrange($("threads"), [...links.values()]);
  showAddress();
}

const newLink = (id) => Object.assign(document.createElement("a"), { title: id, ariaLabel: id, onclick: followLink });

function showAddress() {
  const { thread } = address();
  for (const [id, link] of links) Object.assign(link, { href: addressOf(id), ariaCurrent: id === thread });
}

addEventListener("popstate", showAddress);
$("search").oninput = () => {
  [limit, entered] = [FIRST_LIMIT, false];
  finder.now();
};
$("finder").onsubmit = (event) => {
  event.preventDefault();
  entered = Boolean($("search").value.trim());
  finder.now();
};
$("more-threads").onclick = () => {
  limit = Math.min(limit * GROWTH, LIMIT_MAX);
  finder.now();
};
