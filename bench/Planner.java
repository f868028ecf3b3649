// Fills a table with synthetic file entries through Iceberg's Java library, and plans scans of it
// with that library. Each line of input is a request in JSON, and is answered with one line.
import static org.apache.iceberg.types.Types.NestedField.optional;

import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.ExpressionParser;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.*;

public class Planner {
    static final long HOUR_MICROS = 3_600_000_000L;
    static final long SUBSCRIBERS = 1_000_000_000L;
    static final long ROWS = 100_000;
    // What MetaFresher makes of hourly commits of this size.
    static final int HOURS_PER_MANIFEST = 16;
    static final int HOURS_PER_COMMIT = 96;
    static final Schema SCHEMA = new Schema(
            optional(1, "start_time", Types.TimestampType.withZone()),
            optional(2, "subscriber", Types.LongType.get()),
            optional(3, "province", Types.StringType.get()),
            optional(4, "url", Types.StringType.get()),
            optional(5, "bytes", Types.LongType.get()));
    static final Map<Integer, Long> VALUES = Map.of(1, ROWS, 2, ROWS, 3, ROWS, 4, ROWS, 5, ROWS);
    static final Map<Integer, Long> NULLS = Map.of(1, 0L, 2, 0L, 3, 0L, 4, 0L, 5, 0L);

    static Map<Integer, ByteBuffer> bounds(Object... values) {
        var bounds = new HashMap<Integer, ByteBuffer>();
        for (int id = 1; id <= values.length; id++)
            bounds.put(id, Conversions.toByteBuffer(SCHEMA.findType(id), values[id - 1]));
        return bounds;
    }

    // An hour's files divide the subscribers between them.
    static DataFile file(PartitionSpec spec, int hour, int number, int count) {
        long start = hour * HOUR_MICROS;
        var random = new SplittableRandom(start + number);
        var partition = new PartitionData(spec.partitionType());
        partition.set(0, hour);
        var lower = bounds(start + random.nextInt(1_000_000), SUBSCRIBERS * number / count,
                "Anhui", "http://a" + random.nextInt(1000), random.nextLong(100));
        var upper = bounds(start + HOUR_MICROS - 1 - random.nextInt(1_000_000),
                SUBSCRIBERS * (number + 1) / count - 1,
                "Zhejiang", "http://z" + random.nextInt(1000), 100 + random.nextLong(1L << 30));
        return DataFiles.builder(spec)
                .withPath("file:/synthetic/sessions/data/" + hour + "/"
                        + new UUID(random.nextLong(), random.nextLong()) + ".parquet")
                .withPartition(partition)
                .withFileSizeInBytes(20_000_000 + random.nextInt(1_000_000))
                .withMetrics(new Metrics(ROWS, null, VALUES, NULLS, null, lower, upper))
                .build();
    }

    static ManifestFile manifest(Table table, int firstHour, List<Integer> counts) throws IOException {
        var path = table.location() + "/metadata/" + UUID.randomUUID() + ".avro";
        var writer = ManifestFiles.write(2, table.spec(), table.io().newOutputFile(path), null,
                Map.of("write.avro.compression-level", "1"));
        try (writer) {
            for (int i = 0; i < counts.size(); i++)
                for (int number = 0; number < counts.get(i); number++)
                    writer.add(file(table.spec(), firstHour + i, number, counts.get(i)));
        }
        return writer.toManifestFile();
    }

    // One commit's manifests are written while the server reads the last one's.
    static Object grow(Table table, JsonNode request) throws Exception {
        var counts = new ArrayList<Integer>();
        request.get("counts").forEach(count -> counts.add(count.asInt()));
        var committed = CompletableFuture.runAsync(() -> {});
        for (int start = 0; start < counts.size(); start += HOURS_PER_COMMIT) {
            var manifests = new ArrayList<ManifestFile>();
            int end = Math.min(start + HOURS_PER_COMMIT, counts.size());
            for (int at = start; at < end; at += HOURS_PER_MANIFEST)
                manifests.add(manifest(table, request.get("hour").asInt() + at,
                        counts.subList(at, Math.min(at + HOURS_PER_MANIFEST, end))));
            committed.get();
            committed = CompletableFuture.runAsync(() -> {
                var append = table.newFastAppend();
                manifests.forEach(append::appendManifest);
                append.commit();
            });
        }
        committed.get();
        return table.currentSnapshot().summary().get("total-data-files");
    }

    static Object plan(Table table, JsonNode request) throws IOException {
        var filter = ExpressionParser.fromJson(request.get("filter").toString(), table.schema());
        var paths = new ArrayList<String>();
        long began = System.nanoTime();
        try (var tasks = table.newScan().filter(filter).planFiles()) {
            tasks.forEach(task -> paths.add(task.file().location()));
        }
        return Map.of("seconds", (System.nanoTime() - began) / 1e9, "paths", paths);
    }

    public static void main(String[] arguments) throws Exception {
        var answers = System.out;
        System.setOut(System.err);
        var catalog = new RESTCatalog();
        catalog.initialize("lake", Map.of("uri", arguments[0],
                "io-impl", "org.apache.iceberg.aws.s3.S3FileIO", "rest-metrics-reporting-enabled", "false"));
        var table = catalog.buildTable(TableIdentifier.of("default", "sessions"), SCHEMA)
                .withPartitionSpec(PartitionSpec.builderFor(SCHEMA).hour("start_time").build())
                .withProperty("commit.check-files", "false")
                .withProperty("compaction.min-input-files", "0")
                .create();
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var request = json.readTree(line);
            var result = request.has("counts") ? grow(table, request) : plan(table, request);
            answers.println(json.writeValueAsString(Map.of("result", result)));
        }
    }
}
