// One local Spark session. Each line asks for a run of a streaming query from one topic to another,
// which goes on from its checkpoint and ends when it has caught up.
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

public class StructuredStreaming {
    record Request(String from, String topic, String to, String target, String checkpoint) {}

    public static void main(String[] arguments) throws IOException {
        var answers = System.out;
        System.setOut(System.err);
        var spark = SparkSession.builder()
                .master(arguments[0])
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.ui.enabled", "false")
                .config("spark.log.level", "WARN")
                .getOrCreate();
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                run(spark, json.readValue(line, Request.class));
                answers.println("{\"result\":null}");
            } catch (Exception failure) {
                failure.printStackTrace();
                answers.println(json.writeValueAsString(Map.of("error", failure.toString())));
            }
        }
        spark.stop();
    }

    static void run(SparkSession spark, Request request) throws Exception {
        spark.readStream().format("kafka")
                .option("kafka.bootstrap.servers", request.from())
                .option("subscribe", request.topic())
                .option("startingOffsets", "earliest")
                .option("includeHeaders", "true")
                .option("maxOffsetsPerTrigger", "200")
                .load()
                .select("partition", "key", "value", "headers")
                .writeStream().format("kafka")
                .option("kafka.bootstrap.servers", request.to())
                .option("topic", request.target())
                .option("checkpointLocation", request.checkpoint())
                .trigger(Trigger.AvailableNow())
                .start()
                .awaitTermination();
    }
}
