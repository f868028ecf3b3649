// One local Spark session. Each line is a statement as a JSON string, and is answered with its rows.
import static org.apache.spark.sql.functions.*;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.Map;
import org.apache.spark.sql.*;

public class SparkQueries {
    static final Map<String, String> ROW_FORMAT =
            Map.of("ignoreNullFields", "false", "timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX");

    public static void main(String[] arguments) throws IOException {
        var answers = System.out;
        System.setOut(System.err);
        var spark = SparkSession.builder()
                // All that a user needs.
                .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
                .config("spark.sql.catalog.lake.type", "rest")
                .config("spark.sql.catalog.lake.uri", arguments[0])
                // For branches, tags and views.
                .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
                // The same tables, with their scans planned by the server.
                .config("spark.sql.catalog.planned", "org.apache.iceberg.spark.SparkCatalog")
                .config("spark.sql.catalog.planned.type", "rest")
                .config("spark.sql.catalog.planned.uri", arguments[0])
                .config("spark.sql.catalog.planned.scan-planning-mode", "server")
                // The rest keeps the tests small and on loopback.
                .master("local[2]")
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.ui.enabled", "false")
                .config("spark.log.level", "WARN")
                .config("spark.sql.defaultCatalog", "lake")
                .config("spark.sql.catalog.lake.default-namespace", "default")
                .config("spark.sql.session.timeZone", "UTC")
                .config("spark.sql.shuffle.partitions", "1")
                .getOrCreate();
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                var rows = spark.sql(json.readValue(line, String.class))
                        .select(to_json(struct(col("*")), ROW_FORMAT))
                        .as(Encoders.STRING()).collectAsList();
                answers.println("{\"result\":[" + String.join(",", rows) + "]}");
            } catch (Exception failure) {
                var trace = new StringWriter();
                failure.printStackTrace(new PrintWriter(trace));
                answers.println(json.writeValueAsString(Map.of("error", trace.toString())));
            }
        }
        spark.stop();
    }
}
