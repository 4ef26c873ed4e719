// Whether new votes can reach the page. The API goes on answering from SQL when they can't.

import { asFault, parse, request } from "./api.js";
import { Poll } from "./poll.js";
import { report } from "./status.js";

const REFRESH_MS = 2000;
// Seconds for which Kafka may fail before the page says so. It fails briefly while a partition changes leader.
const KAFKA_GRACE_SECONDS = 2;

export const health = new Poll(async (signal) => {
  // A proxy may keep these paths from readers. Then nothing is known, and nothing is said.
  const found = await Promise.all([kafkaTrouble, notReady].map((ask) => ask(signal).catch(asFault)));
  const notice = found.find((trouble) => typeof trouble === "string");
  report("health", notice ? { state: "Stalled", notice } : {});
}, () => REFRESH_MS);

/** A worker stays ready without Kafka, so only its metrics tell. `betarank serve` has no such metric. */
async function kafkaTrouble(signal) {
  const { text } = await request("metrics", {}, signal);
  const seconds = Number(/^betarank_kafka_failing_seconds (\S+)$/m.exec(text)?.[1]);
  return seconds >= KAFKA_GRACE_SECONDS && "The worker can't reach Kafka, so new votes are not being counted.";
}

async function notReady(signal) {
  const [reason] = parse((await request("readyz", {}, signal)).text).reasons ?? [];
  return reason && `These rankings may be out of date: ${reason}.`;
}
