// Kafka's and Iceberg's Java libraries, logging in over TLS. The argument is a file of properties.
import java.io.FileReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ExecutionException;
import org.apache.iceberg.*;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.Types;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

public class SecureClients {
    static final Properties GIVEN = new Properties();

    static void check(boolean holds, String what) {
        if (!holds) throw new AssertionError(what);
    }

    static Map<String, Object> login(String mechanism, String user, String secret) {
        var module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
        return new HashMap<>(Map.of(
                "bootstrap.servers", GIVEN.get("kafka"),
                "security.protocol", "SASL_SSL",
                "enable.metrics.push", false,
                "sasl.mechanism", mechanism,
                "sasl.jaas.config", "org.apache.kafka.common.security.%s required username=\"%s\" password=\"%s\";"
                        .formatted(module, user, secret)));
    }

    static void useKafka(String mechanism, String user) throws Exception {
        try (var admin = Admin.create(login("SCRAM-SHA-512", "admin", GIVEN.getProperty("secret")))) {
            var scram = ScramMechanism.fromMechanismName(mechanism.replace("PLAIN", "SCRAM-SHA-256"));
            var credential = new UserScramCredentialUpsertion(user, new ScramCredentialInfo(scram, 4096), "its secret");
            admin.alterUserScramCredentials(List.of(credential)).all().get();
            var entry = new AccessControlEntry("User:" + user, "*", AclOperation.ALL, AclPermissionType.ALLOW);
            var acls = new HashSet<AclBinding>();
            for (var type : List.of(ResourceType.TOPIC, ResourceType.GROUP))
                acls.add(new AclBinding(new ResourcePattern(type, user, PatternType.PREFIXED), entry));
            admin.createAcls(acls).all().get();
            var filter = new AclBindingFilter(ResourcePatternFilter.ANY, entry.toFilter());
            check(acls.equals(new HashSet<>(admin.describeAcls(filter).values().get())), "the ACLs differ");
        }
        var settings = login(mechanism, user, "its secret");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(user, "value")).get();
            try {
                producer.send(new ProducerRecord<>("other", "value")).get();
                check(false, "it wrote to another's topic");
            } catch (ExecutionException refusal) {
                check(refusal.getCause() instanceof TopicAuthorizationException, refusal.toString());
            }
        }
        settings.putAll(Map.of("group.id", user, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 20));
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(user));
            check(consumer.poll(Duration.ofMinutes(2)).iterator().next().value().equals("value"), "the value differs");
            consumer.commitSync();
        }
    }

    static void append(Table table, String name) throws Exception {
        var path = table.locationProvider().newDataLocation(name);
        var bytes = new byte[300_000];
        try (var output = table.io().newOutputFile(path).create()) {
            output.write(bytes);
        }
        try (var input = table.io().newInputFile(path).newStream()) {
            check(Arrays.equals(input.readAllBytes(), bytes), "the bytes differ");
        }
        var file = DataFiles.builder(table.spec()).withPath(path).withFileSizeInBytes(bytes.length);
        table.newFastAppend().appendFile(file.withRecordCount(1).build()).commit();
    }

    static void useIceberg(String uri) throws Exception {
        try (var catalog = new RESTCatalog()) {
            catalog.initialize("lake", Map.of(
                    "uri", uri, "credential", GIVEN.getProperty("credential"), "io-impl", S3FileIO.class.getName()));
            var name = TableIdentifier.of("shop", "orders");
            catalog.createNamespace(name.namespace());
            var schema = new Schema(Types.NestedField.optional(1, "n", Types.LongType.get()));
            var creation = catalog.buildTable(name, schema).createTransaction();
            append(creation.table(), "staged.avro");
            creation.commitTransaction();
            var table = catalog.loadTable(name);
            append(table, "early.avro");
            var expiry = Long.parseLong(table.io().properties().get("s3.session-token-expires-at-ms"));
            Thread.sleep(Math.max(expiry - System.currentTimeMillis(), 0) + 1);
            append(table, "late.avro");
            check(table.currentSnapshot().summary().get("total-records").equals("3"), "rows are missing");
        }
    }

    public static void main(String[] arguments) throws Exception {
        GIVEN.load(new FileReader(arguments[0]));
        useIceberg(GIVEN.getProperty("catalog"));
        if (GIVEN.containsKey("kafka"))
            for (var mechanism : List.of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"))
                useKafka(mechanism, mechanism.toLowerCase());
        System.exit(0);
    }
}
