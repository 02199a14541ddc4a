package files;

import io.aeron.CommonContext;
import io.aeron.archive.ArchiveMarkFile;
import io.aeron.cluster.codecs.mark.ClusterComponentType;
import io.aeron.cluster.service.ClusterMarkFile;
import org.agrona.concurrent.SystemEpochClock;
import org.agrona.concurrent.errors.DistinctErrorLog;

import java.io.File;

/** "read DIR" prints the module's and the archive's marks. "own DIR" runs as the module until its input ends. */
public final class Marks {
    private static final SystemEpochClock CLOCK = SystemEpochClock.INSTANCE;
    private static final long TIMEOUT_MS = 10_000;

    public static void main(String[] args) throws Exception {
        File dir = new File(args[1]);
        if (args[0].equals("read")) {
            read(dir);
        } else {
            own(dir);
        }
    }

    private static void read(File dir) {
        try (ClusterMarkFile mark = new ClusterMarkFile(dir, ClusterMarkFile.FILENAME, CLOCK, TIMEOUT_MS, null)) {
            System.out.printf("cluster %s pid=%d member=%d term=%d dir=%s%n", mark.decoder().componentType(),
                mark.decoder().pid(), mark.memberId(), mark.candidateTermId(), mark.loadControlProperties().aeronDirectoryName);
            CommonContext.printErrorLog(mark.errorBuffer(), System.out);
        }
        try (ArchiveMarkFile mark = new ArchiveMarkFile(dir, ArchiveMarkFile.FILENAME, CLOCK, TIMEOUT_MS, null)) {
            mark.decoder().skipControlChannel();
            mark.decoder().skipLocalControlChannel();
            mark.decoder().skipEventsChannel();
            System.out.printf("archive pid=%d id=%d dir=%s%n", mark.decoder().pid(), mark.archiveId(),
                mark.decoder().aeronDirectory());
            CommonContext.printErrorLog(mark.errorBuffer(), System.out);
        }
    }

    private static void own(File dir) throws Exception {
        try (ClusterMarkFile mark = new ClusterMarkFile(new File(dir, ClusterMarkFile.FILENAME),
            ClusterComponentType.CONSENSUS_MODULE, ClusterMarkFile.ERROR_BUFFER_MIN_LENGTH, CLOCK, TIMEOUT_MS, 4096)) {
            mark.encoder().candidateTermId(9).memberId(2).aeronDirectory("/java").controlChannel("").ingressChannel("")
                .serviceName("").authenticator("").servicesClusterDir("");
            DistinctErrorLog errors = new DistinctErrorLog(mark.errorBuffer(), CLOCK);
            Exception error = new Exception("seen by Java");
            errors.record(error);
            errors.record(error);
            mark.signalReady(CLOCK.time());
            System.out.println("ready");
            System.in.read();
            mark.signalTerminated();
        }
    }
}
