// The pipeline's Spark jobs, in one local session. Each line of JSON asks for one, and is answered
// with its rows. The business logic is written once; a stack says only where a stage's output goes.
import static org.apache.spark.sql.functions.*;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.*;
import java.util.stream.Collectors;
import org.apache.spark.sql.*;

public class Pipeline {
    // Shields who the subscriber is, unifies spellings, and validates. It changes every row.
    static final Map<String, String> NORMALISED = new TreeMap<>(Map.of(
            "imsi", "substr(sha2(concat('pepper', imsi), 256), 1, 16)",
            "msisdn", "concat(substr(msisdn, 1, 5), '****', substr(msisdn, 10))",
            "imei", "substr(imei, 1, 8)",
            "province", "upper(province)",
            "rat", "if(rat = 'LTE-A', 'LTE', rat)",
            "valid", "error_code IS NULL AND status < 500"));
    // A row gets the label that the knowledge base has for its host, if any.
    static final String KNOWN = "host = known_host";
    static final String DAILY_ACTIVE_USERS = """
            SELECT string(date(start_time)) AS day, province, count(DISTINCT imsi)
            FROM %s WHERE valid AND label = 'finance' GROUP BY ALL""";
    // Not timed. It covers every value that the stages wrote, in every row.
    static final String CHECKSUMS = """
            SELECT label, rat, valid, count(*), sum(bytes_down), sum(bigint(conv(
                substr(md5(concat(session_id, imsi, msisdn, imei, province)), 1, 8), 16, 10)))
            FROM %s GROUP BY ALL""";

    static SparkSession spark;

    interface Stack {
        void normalise();

        void label();

        void normaliseAndLabel();

        String labelled();
    }

    // Each job reads the files of the one before, and writes its own.
    record Copies(String folder) implements Stack {
        void collect(String brokers, String topic) {
            spark.read().format("kafka")
                    .option("kafka.bootstrap.servers", brokers)
                    .option("kafka.enable.metrics.push", "false")
                    .option("subscribe", topic)
                    .load()
                    .select(from_json(col("value").cast("string"), spark.table("sample").schema()).as("record"))
                    .select("record.*")
                    .write().parquet(folder + "/collected");
        }

        static Dataset<Row> normalised(Dataset<Row> logs) {
            var columns = new LinkedHashMap<String, Column>();
            NORMALISED.forEach((name, value) -> columns.put(name, expr(value)));
            return logs.withColumns(columns);
        }

        void label(Dataset<Row> logs) {
            logs.join(spark.table("knowledge"), expr(KNOWN), "left")
                    .drop("known_host").withColumnRenamed("known_label", "label")
                    .write().parquet(folder + "/labelled");
        }

        public void normalise() {
            normalised(spark.read().parquet(folder + "/collected")).write().parquet(folder + "/normalised");
        }

        public void label() {
            label(spark.read().parquet(folder + "/normalised"));
        }

        public void normaliseAndLabel() {
            label(normalised(spark.read().parquet(folder + "/collected")));
        }

        public String labelled() {
            return "parquet.`" + folder + "/labelled`";
        }
    }

    // The server has collected the topic into this table, and each job updates it.
    record InPlace(String table) implements Stack {
        static final String NORMALISE = NORMALISED.entrySet().stream()
                .map(column -> column.getKey() + " = (" + column.getValue() + ")")
                .collect(Collectors.joining(", "));

        void prepare() {
            spark.sql("ALTER TABLE %s ADD COLUMNS (valid boolean, label string)".formatted(table));
            // The rows stay in their partitions, so Iceberg's shuffle before a write gains nothing.
            spark.sql("""
                    ALTER TABLE %s SET TBLPROPERTIES (
                        'write.update.distribution-mode' = 'none', 'write.merge.distribution-mode' = 'none')"""
                    .formatted(table));
        }

        public void normalise() {
            prepare();
            spark.sql("UPDATE %s SET %s".formatted(table, NORMALISE));
        }

        public void label() {
            spark.sql("MERGE INTO %s USING knowledge ON %s WHEN MATCHED THEN UPDATE SET label = known_label"
                    .formatted(table, KNOWN));
        }

        public void normaliseAndLabel() {
            prepare();
            spark.sql("""
                    MERGE INTO %s USING knowledge ON %s
                    WHEN MATCHED THEN UPDATE SET %s, label = known_label
                    WHEN NOT MATCHED BY SOURCE THEN UPDATE SET %s"""
                    .formatted(table, KNOWN, NORMALISE, NORMALISE));
        }

        public String labelled() {
            return table;
        }
    }

    // `place` is a folder of HDFS, or a table. Only `collect` has a topic.
    record Request(String job, Map<String, String> settings, String place, String brokers, String topic) {}

    static List<Row> run(Request request) {
        request.settings().forEach(spark.conf()::set);
        var place = request.place();
        Stack stack = place.startsWith("hdfs:") ? new Copies(place) : new InPlace(place);
        switch (request.job()) {
            case "collect" -> new Copies(place).collect(request.brokers(), request.topic());
            case "normalise" -> stack.normalise();
            case "label" -> stack.label();
            case "normalise and label" -> stack.normaliseAndLabel();
            case "query" -> {
                return spark.sql(DAILY_ACTIVE_USERS.formatted(stack.labelled())).collectAsList();
            }
            case "check" -> {
                return spark.sql(CHECKSUMS.formatted(stack.labelled())).collectAsList();
            }
            default -> throw new IllegalArgumentException("there is no job " + request.job());
        }
        return List.of();
    }

    // The folder has knowledge.csv, and first.ndjson, from which the baseline takes its schema.
    static void start(String folder) {
        spark = SparkSession.builder()
                .master("local[*]")
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.ui.enabled", "false")
                .config("spark.log.level", "WARN")
                .config("spark.sql.session.timeZone", "UTC")
                .config("spark.sql.shuffle.partitions", Runtime.getRuntime().availableProcessors())
                .config("spark.hadoop.dfs.replication", "1")
                .getOrCreate();
        spark.read().schema("known_host string, known_label string").csv(folder + "/knowledge.csv")
                .createOrReplaceTempView("knowledge");
        spark.read().json(folder + "/first.ndjson")
                .withColumn("start_time", col("start_time").cast("timestamp"))
                .withColumn("end_time", col("end_time").cast("timestamp"))
                .createOrReplaceTempView("sample");
    }

    public static void main(String[] arguments) throws Exception {
        var answers = System.out;
        System.setOut(System.err);
        start(arguments[0]);
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                var rows = run(json.readValue(line, Request.class)).stream().map(row -> row.mkString(" "));
                answers.println(json.writeValueAsString(Map.of("result", rows.sorted().toList())));
            } catch (Exception failure) {
                var trace = new StringWriter();
                failure.printStackTrace(new PrintWriter(trace));
                answers.println(json.writeValueAsString(Map.of("error", trace.toString())));
            }
        }
        spark.stop();
    }
}
