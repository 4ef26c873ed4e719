// Cast three votes with KafkaJS, then print the thread's rankings until they show.
import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";
import snappy from "kafkajs-snappy";

const { CompressionCodecs, CompressionTypes, Kafka, Partitioners, logLevel } = kafkajs;
CompressionCodecs[CompressionTypes.Snappy] = snappy; // Rankings are compressed with it.

const brokers = (process.env.BETARANK_BROKERS ?? "127.0.0.1:9092").split(",");
const prefix = process.env.BETARANK_PREFIX ?? "betarank";
const thread = "hello-node";
const votes = [
  { comment: "first", voter: "u1", vote: 1 },
  { comment: "first", voter: "u2", vote: -1 },
  { comment: "second", voter: "u1", vote: 1 },
];
const kafka = new Kafka({ brokers, logLevel: logLevel.ERROR });

const producer = kafka.producer({
  createPartitioner: Partitioners.DefaultPartitioner,
  allowAutoTopicCreation: false,
});
await producer.connect();
await producer.send({
  topic: `${prefix}.votes`,
  messages: votes.map((vote) => ({
    key: thread,
    value: JSON.stringify({ thread, ...vote, version: Date.now() }),
  })),
});
await producer.disconnect();

// A group of its own, so that it reads every partition from the start.
const consumer = kafka.consumer({
  groupId: randomUUID(),
  readUncommitted: false,
  allowAutoTopicCreation: false,
  maxWaitTimeInMs: 500,
});
await consumer.connect();
await consumer.subscribe({ topic: `${prefix}.rankings`, fromBeginning: true });
await new Promise((shown, failed) => {
  const eachMessage = async ({ message }) => {
    if (message.key.toString() !== thread || !message.value) return; // No value: the group is now empty.
    const { comments } = JSON.parse(message.value);
    console.log(comments.map(({ comment, up, down }) => `${comment} +${up} -${down}`).join(", "));
    if (comments.reduce((sum, { up, down }) => sum + up + down, 0) >= votes.length) shown();
  };
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || failed(payload.error));
  consumer.run({ autoCommit: false, eachMessage }).catch(failed);
});
await consumer.disconnect();
