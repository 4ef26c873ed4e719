// Reading everything that the page shows of a thread, before any of it is shown.

import { asFault, Fault, get, LIMIT_MAX } from "./api.js";
import { TOP } from "./view.js";

// Comments in the comparison. With more, its lines can't be followed.
const COMPARED_MAX = 50;
// How often the two columns are read, at most, to get a pair with no vote between them.
const TRIES = 4;
// Levels that a link may open. Each is a request in every refresh.
const ANCESTORS_MAX = 200;
// Places that a comment may fall between the request for its position and that for its page.
const DRIFT = 50;

/** The parameters that add what a row of the main column shows: its count of replies, and its bar. */
const IN_FULL = { depth: 0, explain: true };

/** Gives this page one `thompson` draw for as long as it is open. */
const seed = Math.floor(Math.random() * 2 ** 32);

/**
 * Read a moment, which is all the data of one refresh: { sort, linked, time, groups, rivals, missing }.
 *
 * `groups` has the open groups by parent. Each is a page of the API, but with `listed`, its first comments, and
 * `further`, those further down that the page must show too: open ones, the linked one and those `inUse`.
 * `missing` are the ids of such comments that the thread no longer has. `rivals` is the comparison's column.
 *
 * While the page is paused, `held` is the moment that it shows. Only what that lacks is read.
 */
export async function readMoment(view, { sort, beside, linked, inUse, held }, signal) {
  const ask = (path, more) => get(path, { thread: view.thread, method: sort, seed, ...more }, signal);
  const reading = new Reading(view, ask, held);
  const { top, rivals } = await reading.columns(beside);
  if (linked && linked !== view.revealed) await reading.openAncestors(linked);

  const open = [...view.limits.keys()].filter((parent) => parent !== TOP);
  const replies = await Promise.all(open.map(async (parent) => [parent, await reading.group(parent)]));
  const groups = new Map([[TOP, top], ...replies]);
  const missing = await reading.addFurther(groups, [...open, ...inUse, ...(linked ? [linked] : [])]);
  return { sort, linked, time: held?.time ?? Date.now(), groups, rivals, missing };
}

class Reading {
  constructor(view, ask, held) {
    Object.assign(this, { view, ask, held });
  }

  /** The top level by both methods. They take a request each, so they are read again if votes came in between. */
  async columns(beside) {
    for (let tries = 1; ; tries++) {
      const top = await this.group(TOP);
      const rivals = await this.#rivals(top, beside ?? (top.method === "average" ? "pairwise" : "average"));
      if (rivals.caveat || !rivals.method || agree(top, rivals)) return { top, rivals };
      if (this.held || tries === TRIES) {
        const caveat = this.held ? "This has votes from after the pause." : "This has later votes than the main list.";
        return { top, rivals: { ...rivals, caveat } };
      }
    }
  }

  async #rivals(top, method) {
    const [held, limit] = [this.held?.rivals, Math.min(this.view.limits.get(TOP), COMPARED_MAX)];
    if (!method) return { method, listed: [] };
    const start = held?.method === method ? held : undefined;
    const rivals = await this.#list({ method }, limit, start).catch(asFault);
    if (!(rivals instanceof Fault)) return rivals;
    if (rivals.status !== 422) throw rivals;
    return { method, listed: [], caveat: rivals.message }; // Too large to rank anew; the main list can still be had.
  }

  async group(parent) {
    const [limit, held] = [this.view.limits.get(parent), this.held?.groups.get(parent)];
    const group = await this.#list({ parent, ...IN_FULL }, limit, held);
    const listed = new Set(group.listed.map(({ comment }) => comment));
    return { ...group, further: (held?.further ?? []).filter(({ comment }) => !listed.has(comment)) };
  }

  /** Page on from `start` until `limit` comments are listed. The cursor leaves out those that already are. */
  async #list(parameters, limit, start = { listed: [] }) {
    let list = start;
    while (list.listed.length < limit && list.next !== null) {
      const wanted = Math.min(limit - list.listed.length, LIMIT_MAX);
      const { comments, ...page } = await this.ask("ranking", { ...parameters, limit: wanted, cursor: list.next });
      let position = list.listed.findLast(({ removed }) => !removed)?.position ?? 0;
      const placed = comments.map((comment) => (comment.removed ? comment : { ...comment, position: ++position }));
      list = { ...page, listed: [...list.listed, ...placed] };
    }
    return list;
  }

  async openAncestors(comment) {
    const found = await this.#locate(comment);
    if (!found?.rooted || found.ancestors.length > ANCESTORS_MAX) return;
    for (const ancestor of found.ancestors) this.view.open(ancestor.comment);
  }

  /** Add the comments that no group has yet to their groups, if those are open. Returns the ids that are gone. */
  async addFurther(groups, ids) {
    const wanted = new Set(ids);
    for (const { listed, further } of groups.values()) {
      for (const { comment } of [...listed, ...further]) wanted.delete(comment);
    }
    const add = async (id) => {
      const found = await this.#locate(id);
      if (!found) return;
      wanted.delete(id);
      groups.get(found.parent ?? TOP)?.further.push(await this.#inFull(found));
    };
    await Promise.all([...wanted].map(add));
    for (const { further } of groups.values()) further.sort((a, b) => (a.position ?? Infinity) - (b.position ?? Infinity));
    return [...wanted];
  }

  /** Add the count of replies and the bar. Only pages give a bar, so a comment beyond the largest page has none. */
  async #inFull(found) {
    const { comment, parent, position } = found;
    if (position && position <= LIMIT_MAX) {
      const limit = Math.min(position + DRIFT, LIMIT_MAX);
      const { listed } = await this.#list({ parent, ...IN_FULL }, limit);
      const entry = listed.find((other) => other.comment === comment);
      if (entry) return { ...entry, position };
    }
    const { total } = await this.ask("ranking", { parent: comment, limit: 1, method: null });
    return { ...found, replies: { total } };
  }

  async #locate(comment) {
    const found = await this.ask("comment", { comment }).catch(asFault);
    if (!(found instanceof Fault)) return found;
    if (found.status !== 404) throw found;
    return null;
  }
}

/** Whether two lists of one group have the same total, and the same tally for each comment that is in both. */
function agree(one, other) {
  const tallies = new Map(one.listed.map(({ comment, up, down }) => [comment, `${up} ${down}`]));
  const isSame = ({ comment, up, down }) => !tallies.has(comment) || tallies.get(comment) === `${up} ${down}`;
  return one.total === other.total && other.listed.every(isSame);
}
