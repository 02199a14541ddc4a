package archive;

import io.aeron.Aeron;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;

/**
 * Drives an archive with the stock Java client. Every public static method of the case classes is a case.
 * It prints "PASS name" or "FAIL name: cause" for each, and then "done".
 *
 * <p>Arguments: for the archive under test and then for its peer, the Aeron directory, the control endpoint and
 * the endpoint for response channels; then free UDP ports. The property "cases" is a pattern that selects cases.
 */
public final class Suite {
    static Session.Site peer;
    private static final Deque<String> PORTS = new ArrayDeque<>();

    static String newEndpoint() {
        return "127.0.0.1:" + PORTS.remove();
    }

    public static void main(String[] args) throws Exception {
        PORTS.addAll(List.of(args).subList(6, args.length));
        try (Aeron here = connect(args[0]); Aeron there = connect(args[3])) {
            Session.Site site = new Session.Site(here, args[1], args[2]);
            peer = new Session.Site(there, args[4], args[5]);
            for (Class<?> group : List.of(ControlCases.class, RecordCases.class, ReplayCases.class, CatalogCases.class,
                ReplicateCases.class)) {
                Arrays.stream(group.getDeclaredMethods())
                    .filter(m -> Modifier.isPublic(m.getModifiers()) && m.getName().matches(System.getProperty("cases", ".*")))
                    .sorted(Comparator.comparing(Method::getName))
                    .forEach(m -> run(m, site));
            }
        }
        System.out.println("done");
    }

    private static Aeron connect(String dir) {
        return Aeron.connect(new Aeron.Context().aeronDirectoryName(dir));
    }

    private static void run(Method method, Session.Site site) {
        long began = System.nanoTime();
        try (Session session = new Session(site)) {
            method.invoke(null, session);
            System.out.println("PASS " + method.getName() + ": " + (System.nanoTime() - began) / 1_000_000 + " ms");
        } catch (Exception e) {
            Throwable cause = e instanceof InvocationTargetException ? e.getCause() : e;
            List<StackTraceElement> where = Arrays.stream(cause.getStackTrace())
                .filter(frame -> frame.getClassName().endsWith("Cases")).toList();
            System.out.println("FAIL " + method.getName() + ": " + cause.toString().replace('\n', ' ') + " at " + where);
        }
    }
}
