// Kafka's tools, a Streams application and a Connect worker in one JVM, driven by lines of JSON.
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.util.*;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Exit;
import org.apache.kafka.connect.cli.ConnectDistributed;
import org.apache.kafka.connect.runtime.Connect;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.*;

public class KafkaApplications {
    record Request(String action, String tool, List<String> words, String topic, String target,
            Map<String, String> settings) {}

    static class Exited extends Error {}

    static final ByteArrayOutputStream printed = new ByteArrayOutputStream();
    static final AtomicBoolean crashed = new AtomicBoolean();
    static Integer exitStatus;
    static String broker;
    static KafkaStreams streams;
    static Connect<?> worker;

    public static void main(String[] arguments) throws IOException {
        broker = arguments[0];
        var answers = System.out;
        System.setOut(new PrintStream(printed, true));
        Exit.setExitProcedure((status, message) -> {
            exitStatus = exitStatus == null ? status : exitStatus;
            throw new Exited();
        });
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var answer = new HashMap<String, Object>();
            try {
                answer.put("result", serve(json.readValue(line, Request.class)));
            } catch (Exception failure) {
                failure.printStackTrace();
                answer.put("error", failure.toString());
            }
            answers.println(json.writeValueAsString(answer));
        }
    }

    static Object serve(Request request) throws Exception {
        switch (request.action()) {
            case "tool": return runTool(request);
            case "start_streams": startStreams(request); return null;
            case "stop_streams":
                streams.close(CloseOptions.groupMembershipOperation(
                        CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
                return crashed.get();
            case "start_connect":
                var settings = new HashMap<>(request.settings());
                settings.put("bootstrap.servers", broker);
                worker = new ConnectDistributed().startConnect(settings);
                return worker.rest().advertisedUrl().toString();
            case "stop_connect": worker.stop(); return null;
            default: throw new IllegalArgumentException(request.action());
        }
    }

    static String runTool(Request request) throws Exception {
        printed.reset();
        exitStatus = null;
        try {
            Class.forName(request.tool()).getMethod("main", String[].class)
                    .invoke(null, (Object) request.words().toArray(String[]::new));
        } catch (InvocationTargetException ended) {
            if (!(ended.getCause() instanceof Exited))
                throw new IOException(ended.getCause());
        }
        if (exitStatus != null && exitStatus != 0)
            throw new IOException("status " + exitStatus + ": " + printed);
        return printed.toString();
    }

    // Counts words, and writes every new count. The first "crash" kills a thread in mid-transaction.
    static void startStreams(Request request) {
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream(request.topic(), Consumed.with(text, text))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count()
                .toStream()
                .mapValues((word, count) -> {
                    if (word.equals("crash") && !crashed.getAndSet(true))
                        throw new IllegalStateException("as planned");
                    return count.toString();
                })
                .to(request.target(), Produced.with(text, text));
        var settings = new Properties();
        settings.putAll(request.settings());
        settings.put("bootstrap.servers", broker);
        streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(failure -> StreamThreadExceptionResponse.REPLACE_THREAD);
        streams.start();
    }
}
