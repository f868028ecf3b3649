// Drives kafkajs by lines of JSON, as matrix.py describes. Bytes travel as Latin-1 text.
const readline = require("node:readline");
const { CompressionTypes, ConfigResourceTypes, ConfigSource, Kafka, logLevel } = require("kafkajs");

const kafka = new Kafka({ brokers: [process.argv[2]], logLevel: logLevel.NOTHING });
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
const bytes = (text) => (text === null ? null : Buffer.from(text, "latin1"));
const text = (buffer) => (buffer === null ? null : buffer.toString("latin1"));
const entries = (settings) => Object.entries(settings).map(([name, value]) => ({ name, value }));
const resource = (name) => ({ type: ConfigResourceTypes.TOPIC, name });

async function connected(client, work) {
  await client.connect();
  try {
    return await work(client);
  } finally {
    await client.disconnect();
  }
}

function toRecord({ partition, timestamp, key, value, headers }) {
  const grouped = {};
  for (const [name, content] of headers) (grouped[name] ??= []).push(bytes(content));
  return { partition, timestamp, key: bytes(key), value: bytes(value), headers: grouped };
}

function toMessage(partition, { offset, timestamp, key, value, headers }) {
  return {
    partition,
    offset: Number(offset),
    timestamp: Number(timestamp),
    key: text(key),
    value: text(value),
    headers: Object.entries(headers).flatMap(([name, all]) => [all].flat().map((one) => [name, text(one)])),
  };
}

// Joins the group, reads, and then hands over the messages and the offsets that follow them.
function read({ topic, group, count }, finish) {
  return connected(kafka.consumer({ groupId: group, maxWaitTimeInMs: 100 }), async (consumer) => {
    const messages = [];
    await consumer.subscribe({ topic, fromBeginning: true });
    await new Promise((done, fail) => {
      consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error));
      const eachMessage = async ({ partition, message }) => {
        if (messages.push(toMessage(partition, message)) >= count) done();
      };
      consumer.run({ autoCommit: false, eachMessage }).catch(fail);
    });
    const next = new Map(messages.map((m) => [m.partition, String(m.offset + 1)]));
    await finish(consumer, messages, [...next].map(([partition, offset]) => ({ topic, partition, offset })));
    return messages;
  });
}

const dataActions = {
  produce: ({ topic, messages, settings }) =>
    connected(kafka.producer({ idempotent: true }), async (producer) => {
      const compression = codecs[settings["compression.type"]];
      const sent = await producer.send({ topic, compression, messages: messages.map(toRecord) });
      const next = Object.fromEntries(sent.map((part) => [part.partition, Number(part.baseOffset)]));
      return messages.map((message) => next[message.partition]++);
    }),
  consume: (request) => read(request, (consumer, _, offsets) => consumer.commitOffsets(offsets)),
  copy: (request) =>
    read(request, (_, messages, partitions) =>
      connected(kafka.producer({ transactionalId: request.group, idempotent: true }), async (producer) => {
        const transaction = await producer.transaction();
        await transaction.send({ topic: request.target, messages: messages.map(toRecord) });
        const topics = [{ topic: request.topic, partitions }];
        await transaction.sendOffsets({ consumerGroupId: request.group, topics });
        await (request.commit ? transaction.commit() : transaction.abort());
      }),
    ),
};

const adminActions = {
  async create(admin, { topic, partitions, settings }) {
    const plan = { topic, numPartitions: partitions, replicationFactor: 1, configEntries: entries(settings) };
    if (!(await admin.createTopics({ topics: [plan] }))) throw new Error("the topic exists");
  },
  list: (admin) => admin.listTopics(),
  async describe(admin, { topic }) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
    const { resources } = await admin.describeConfigs({ resources: [resource(topic)] });
    const given = resources[0].configEntries.filter((entry) => entry.configSource === ConfigSource.TOPIC_CONFIG);
    return {
      partitions: topics[0].partitions.length,
      given: Object.fromEntries(given.map((entry) => [entry.configName, entry.configValue])),
    };
  },
  alter: (admin, { topic, settings }) =>
    admin.alterConfigs({ resources: [{ ...resource(topic), configEntries: entries(settings) }] }),
  grow: (admin, { topic, partitions }) => admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] }),
  async trim(admin, { topic, offset }) {
    await admin.fetchTopicOffsets(topic); // the next call does not look up the topic's leaders itself
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(offset) }] });
  },
  delete: (admin, { topic }) => admin.deleteTopics({ topics: [topic] }),
  groups: async (admin) => (await admin.listGroups()).groups.map((group) => group.groupId),
  async committed(admin, { group }) {
    const parts = (await admin.fetchOffsets({ groupId: group })).flatMap((topic) => topic.partitions);
    return parts.sort((a, b) => a.partition - b.partition).map((part) => Number(part.offset));
  },
  delete_group: (admin, { group }) => admin.deleteGroups([group]),
};

function serve(request) {
  if (request.action in dataActions) return dataActions[request.action](request);
  return connected(kafka.admin(), (admin) => adminActions[request.action](admin, request));
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const answer = await serve(JSON.parse(line)).then(
      (result) => ({ result: result ?? null }),
      (failure) => ({ error: failure.stack }),
    );
    console.log(JSON.stringify(answer));
  }
}

main();
