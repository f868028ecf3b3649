// Runs Iceberg's REST compatibility kit for "tables" or "views", and answers with every outcome.
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.*;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.rest.*;
import org.junit.jupiter.api.AfterEach;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

public class CompatibilityKit {
    // The kit has no switches for these.
    static class Tables extends RESTCompatibilityKitCatalogTests {
        @Override protected boolean supportsNestedNamespaces() { return true; }
        @Override protected boolean supportsNamesWithSlashes() { return true; }

        // Nor does it clean up after the tests of nested namespaces.
        @AfterEach
        void dropParent() {
            if (catalog().namespaceExists(Namespace.of("parent"))) drop(Namespace.of("parent"));
        }

        void drop(Namespace namespace) {
            catalog().listNamespaces(namespace).forEach(this::drop);
            catalog().dropNamespace(namespace);
        }
    }

    public static void main(String[] arguments) throws IOException {
        var answers = System.out;
        System.setOut(System.err);
        System.setProperty("uri", arguments[0]);
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var request = LauncherDiscoveryRequestBuilder.request()
                    .selectors(DiscoverySelectors.selectClass(
                            line.contains("views") ? RESTCompatibilityKitViewCatalogTests.class : Tables.class))
                    .build();
            var outcomes = new ArrayList<Map<String, String>>();
            LauncherFactory.create().execute(request, new TestExecutionListener() {
                @Override
                public void executionFinished(TestIdentifier test, TestExecutionResult result) {
                    if (!test.isTest() && result.getThrowable().isEmpty()) return;
                    var trace = new StringWriter();
                    result.getThrowable().ifPresent(why -> why.printStackTrace(new PrintWriter(trace)));
                    var name = test.getSource().orElse(null) instanceof MethodSource method
                            ? method.getMethodName() : "";
                    var shown = test.getDisplayName();
                    outcomes.add(Map.of(
                            "name", shown.startsWith(name) ? name : name + shown.split(" ")[0],
                            "status", result.getStatus().name(),
                            "trace", trace.toString()));
                }
            });
            answers.println(json.writeValueAsString(Map.of("result", outcomes)));
        }
    }
}
