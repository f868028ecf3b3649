// Kafka's Java clients with their default settings, driven by lines of JSON: the actions of
// matrix.py, and some more. Bytes travel as Latin-1 text. It compiles against Kafka 3.9 and 4.
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

public class KafkaClients {
    record Message(int partition, long offset, long timestamp, String key, String value,
            List<List<String>> headers) {}

    record Request(String action, String topic, String group, String member, int partitions,
            long time, Map<String, String> settings, List<Message> messages, String target,
            int count, long offset, boolean commit) {}

    final String broker;
    final Admin admin;
    final Map<String, KafkaConsumer<byte[], byte[]>> members = new HashMap<>();

    KafkaClients(String broker) {
        this.broker = broker;
        admin = Admin.create(settings(Map.of()));
    }

    public static void main(String[] arguments) throws IOException {
        var clients = new KafkaClients(arguments[0]);
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var answer = new HashMap<String, Object>();
            try {
                answer.put("result", clients.serve(json.readValue(line, Request.class)));
            } catch (Exception failure) {
                answer.put("error", failure.toString());
            }
            System.out.println(json.writeValueAsString(answer));
        }
    }

    Object serve(Request request) throws Exception {
        var topic = request.topic();
        var member = members.get(request.member());
        switch (request.action()) {
            case "produce": return produce(request);
            case "consume": return consume(request);
            case "copy": copy(request); return null;
            case "subscribe": open(request).subscribe(List.of(topic)); return null;
            case "assign": open(request).assign(partitions(request)); return null;
            case "poll": return poll(member);
            case "assignment":
                return member.assignment().stream().map(TopicPartition::partition).sorted().toList();
            case "commit": member.commitSync(); return null;
            case "close": members.remove(request.member()).close(); return null;
            case "find_time": return findTime(member, request.time());
            case "bounds":
                return List.of(byPartition(member.beginningOffsets(member.assignment())),
                        byPartition(member.endOffsets(member.assignment())));
            case "newest": return newest(topic);
            case "committed": return committed(request.group());
            case "describe_group": return describeGroup(request.group());
            case "create":
                var plan = new NewTopic(topic, request.partitions(), (short) 1);
                return admin.createTopics(List.of(plan.configs(request.settings()))).all().get();
            case "list": return admin.listTopics().names().get();
            case "describe": return describe(topic);
            case "alter": return alter(topic, request.settings());
            case "grow":
                return admin.createPartitions(
                        Map.of(topic, NewPartitions.increaseTo(request.partitions()))).all().get();
            case "trim":
                return admin.deleteRecords(Map.of(new TopicPartition(topic, 0),
                        RecordsToDelete.beforeOffset(request.offset()))).all().get();
            case "groups": return groups();
            case "delete_group":
                return admin.deleteConsumerGroups(List.of(request.group())).all().get();
            case "delete": return admin.deleteTopics(List.of(topic)).all().get();
            case "cluster":
                return admin.describeCluster().nodes().get().stream()
                        .map(node -> node.host() + ":" + node.port()).toList();
            default: throw new IllegalArgumentException(request.action());
        }
    }

    Map<String, Object> settings(Map<String, String> given) {
        var all = new HashMap<String, Object>(given);
        all.put("bootstrap.servers", broker);
        all.put("enable.metrics.push", "false");
        return all;
    }

    static byte[] bytes(String text) {
        return text == null ? null : text.getBytes(ISO_8859_1);
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, ISO_8859_1);
    }

    static <T> List<T> byPartition(Map<TopicPartition, T> values) {
        return values.keySet().stream().sorted(Comparator.comparing(TopicPartition::partition))
                .map(values::get).toList();
    }

    static List<TopicPartition> partitions(Request request) {
        var all = new ArrayList<TopicPartition>();
        for (int i = 0; i < request.partitions(); i++)
            all.add(new TopicPartition(request.topic(), i));
        return all;
    }

    KafkaProducer<byte[], byte[]> producer(Map<String, String> given) {
        var plain = new ByteArraySerializer();
        return new KafkaProducer<>(settings(given), plain, plain);
    }

    KafkaConsumer<byte[], byte[]> consumer(Map<String, String> given) {
        var plain = new ByteArrayDeserializer();
        return new KafkaConsumer<>(settings(given), plain, plain);
    }

    static List<Long> send(Producer<byte[], byte[]> producer, String topic, List<Message> messages)
            throws Exception {
        var pending = new ArrayList<Future<RecordMetadata>>();
        for (var message : messages) {
            var record = new ProducerRecord<>(topic, message.partition(), message.timestamp(),
                    bytes(message.key()), bytes(message.value()));
            for (var header : message.headers())
                record.headers().add(header.get(0), bytes(header.get(1)));
            pending.add(producer.send(record));
        }
        var offsets = new ArrayList<Long>();
        for (var sent : pending)
            offsets.add(sent.get().offset());
        return offsets;
    }

    List<Long> produce(Request request) throws Exception {
        try (var producer = producer(request.settings())) {
            return send(producer, request.topic(), request.messages());
        }
    }

    KafkaConsumer<byte[], byte[]> join(Request request) {
        var member = consumer(Map.of("group.id", request.group(), "auto.offset.reset", "earliest",
                "enable.auto.commit", "false", "isolation.level", "read_committed",
                "fetch.max.wait.ms", "100"));
        member.subscribe(List.of(request.topic()));
        return member;
    }

    static List<Message> receive(KafkaConsumer<byte[], byte[]> member, int count) {
        var messages = new ArrayList<Message>();
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(1);
        while (messages.size() < count && System.nanoTime() < deadline)
            messages.addAll(poll(member));
        return messages;
    }

    List<Message> consume(Request request) {
        try (var member = join(request)) {
            var messages = receive(member, request.count());
            member.commitSync();
            return messages;
        }
    }

    void copy(Request request) throws Exception {
        try (var member = join(request);
                var producer = producer(Map.of("transactional.id", request.group()))) {
            producer.initTransactions();
            producer.beginTransaction();
            send(producer, request.target(), receive(member, request.count()));
            var positions = new HashMap<TopicPartition, OffsetAndMetadata>();
            for (var partition : member.assignment())
                positions.put(partition, new OffsetAndMetadata(member.position(partition)));
            producer.sendOffsetsToTransaction(positions, member.groupMetadata());
            if (request.commit())
                producer.commitTransaction();
            else
                producer.abortTransaction();
        }
    }

    KafkaConsumer<byte[], byte[]> open(Request request) {
        var consumer = consumer(request.settings());
        members.put(request.member(), consumer);
        return consumer;
    }

    static List<Message> poll(KafkaConsumer<byte[], byte[]> member) {
        var messages = new ArrayList<Message>();
        for (var record : member.poll(Duration.ofMillis(50))) {
            var headers = new ArrayList<List<String>>();
            for (var header : record.headers())
                headers.add(Arrays.asList(header.key(), text(header.value())));
            messages.add(new Message(record.partition(), record.offset(), record.timestamp(),
                    text(record.key()), text(record.value()), headers));
        }
        return messages;
    }

    static Object findTime(KafkaConsumer<byte[], byte[]> member, long time) {
        var times = new HashMap<TopicPartition, Long>();
        member.assignment().forEach(partition -> times.put(partition, time));
        return byPartition(member.offsetsForTimes(times)).stream()
                .map(found -> found == null ? null : List.of(found.offset(), found.timestamp()))
                .toList();
    }

    Object newest(String topic) throws Exception {
        var partition = new TopicPartition(topic, 0);
        var found = admin.listOffsets(Map.of(partition, OffsetSpec.maxTimestamp()))
                .partitionResult(partition).get();
        return List.of(found.offset(), found.timestamp());
    }

    Object committed(String group) throws Exception {
        var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        return byPartition(offsets).stream().map(OffsetAndMetadata::offset).toList();
    }

    List<String> groups() throws Exception {
        return admin.listConsumerGroups().all().get().stream().map(found -> found.groupId()).toList();
    }

    Object describeGroup(String group) throws Exception {
        var found = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
        return Map.of("state", found.state().toString(), "listed", groups().contains(group),
                "shares", found.members().stream()
                        .map(member -> member.assignment().topicPartitions().size()).toList());
    }

    Object describe(String topic) throws Exception {
        var found = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        var given = new HashMap<String, String>();
        var defaults = new HashMap<String, String>();
        for (var entry : admin.describeConfigs(List.of(resource)).all().get().get(resource).entries())
            (entry.source() == ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG ? given : defaults)
                    .put(entry.name(), entry.value());
        return Map.of("partitions", found.partitions().size(), "given", given, "defaults", defaults);
    }

    Object alter(String topic, Map<String, String> settings) throws Exception {
        var changes = new ArrayList<AlterConfigOp>();
        settings.forEach((name, value) -> changes.add(new AlterConfigOp(new ConfigEntry(name, value),
                value == null ? AlterConfigOp.OpType.DELETE : AlterConfigOp.OpType.SET)));
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        return admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
    }
}
