// Requests to the server that gave the page.

// A large group can take seconds to rank by a method that is not the stored one.
const PATIENCE_MS = 20_000;

/** The most comments or threads that the API lists at once. */
export const LIMIT_MAX = 1000;

/** A request has failed. `status` is 0 if the API did not answer, though a proxy may have. */
export class Fault extends Error {
  constructor(message = "The server does not answer. Trying again.", status = 0) {
    super(message);
    this.status = status;
  }
}

/** The status and text of any answer. Parameters that are null are left out. */
export async function request(path, parameters, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  try {
    const response = await fetch(`${path}?${query}`, { signal: limited });
    return { ok: response.ok, status: response.status, text: await response.text() };
  } catch {
    throw new Fault();
  } finally {
    signal.throwIfAborted();
  }
}

export function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Fault();
  }
}

/** The JSON of a successful answer. */
export async function get(path, parameters, signal) {
  const { ok, status, text } = await request(path, parameters, signal);
  const body = parse(text);
  if (ok) return body;
  throw body.message ? new Fault(`The server says: ${body.message}.`, status) : new Fault();
}

/** For `catch`: gives a failed request's Fault as a value, and throws anything else again. */
export function asFault(error) {
  if (error instanceof Fault) return error;
  throw error;
}
