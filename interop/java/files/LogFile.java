package files;

import io.aeron.cluster.RecordingLog;

import java.io.File;
import java.lang.reflect.Method;
import java.util.Arrays;

/** Applies steps such as "term,7,0,0,100" to the recording log in a directory, then prints its entries. */
public final class LogFile {
    private static final String[] TYPES = {"TERM", "SNAPSHOT", "STANDBY_SNAPSHOT"};

    public static void main(String[] args) throws Exception {
        try (RecordingLog log = new RecordingLog(new File(args[0]), true)) {
            for (int i = 1; i < args.length; i++) {
                String[] words = args[i].split(",");
                apply(log, words[0], Arrays.stream(words).skip(1).mapToLong(Long::parseLong).toArray());
            }
            log.reload();
            for (RecordingLog.Entry e : log.entries()) {
                System.out.printf("entry %s %d %d %d %d %d %d %b%n", TYPES[e.type], e.recordingId,
                    e.leadershipTermId, e.termBaseLogPosition, e.logPosition, e.timestamp, e.serviceId, e.isValid);
            }
            RecordingLog.Entry latest = log.getLatestSnapshot(1);
            System.out.println("latest " + (latest == null ? -1 : latest.recordingId));
        }
    }

    private static void apply(RecordingLog log, String step, long[] n) throws Exception {
        switch (step) {
            case "term" -> log.appendTerm(n[0], n[1], n[2], n[3]);
            case "end" -> log.commitLogPosition(n[0], n[1]);
            case "snapshot" -> log.appendSnapshot(n[0], n[1], n[2], n[3], n[4], (int) n[5]);
            case "standby" -> log.appendStandbySnapshot(n[0], n[1], n[2], n[3], n[4], (int) n[5], "s".repeat((int) n[6]));
            case "invalidate" -> log.invalidateLatestSnapshot();
            case "remove" -> hidden("removeEntry").invoke(log, n[0], (int) n[1]);
            case "ensure" -> hidden("ensureCoherent").invoke(log, n[0], n[1], n[2], n[3], n[4], n[5], 0L, n[6], 0);
            default -> throw new IllegalArgumentException(step);
        }
    }

    private static Method hidden(String name) {
        Method method = Arrays.stream(RecordingLog.class.getDeclaredMethods())
            .filter(m -> m.getName().equals(name)).findFirst().orElseThrow();
        method.setAccessible(true);
        return method;
    }
}
