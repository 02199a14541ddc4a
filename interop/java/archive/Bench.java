package archive;

import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.ImageFragmentAssembler;
import io.aeron.Subscription;
import io.aeron.archive.Archive;
import io.aeron.archive.ArchivingMediaDriver;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.status.RecordingPos;
import io.aeron.driver.MediaDriver;
import io.aeron.logbuffer.FragmentHandler;
import org.agrona.BufferUtil;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.YieldingIdleStrategy;
import org.agrona.concurrent.status.CountersReader;

import java.util.Arrays;
import java.util.concurrent.CountDownLatch;

import static archive.Checks.*;

/**
 * The Java side of `bench archive`: a driver, an archive and a client in one process, set up from system properties.
 * It prints "result COUNT BYTES NANOSECONDS" for each measurement.
 *
 * <p>"streams CHANNEL MAX_BYTES MAX_NANOS EVICT_SCRIPT SIZE..." records messages of each size, and replays them
 * before and after the script has emptied the page cache.
 * "catalogs DIR..." opens and then lists each directory.
 */
public final class Bench {
    private static final CountDownLatch FINISHED = new CountDownLatch(1);
    private static long replayed;
    private static RecordingSignal lastSignal;

    public static void main(String[] args) throws Exception {
        if (args[0].equals("catalogs")) {
            catalogs(Arrays.copyOfRange(args, 1, args.length));
            return;
        }
        CountDownLatch launched = new CountDownLatch(1);
        Thread host = new Thread(() -> host(launched));
        host.start();
        launched.await();
        try (AeronArchive archive = connect()) {
            for (int i = 5; i < args.length; i++) {
                stream(archive, args[1], Long.parseLong(args[2]), Long.parseLong(args[3]), args[4], Integer.parseInt(args[i]));
            }
        } finally {
            FINISHED.countDown();
        }
    }

    /** Owns the driver and the archive, and runs them if they are in invoker mode. */
    private static void host(CountDownLatch launched) {
        try (ArchivingMediaDriver running = ArchivingMediaDriver.launch()) {
            launched.countDown();
            AgentInvoker invoker = running.archive().invoker();
            while (invoker != null && FINISHED.getCount() > 0) {
                YieldingIdleStrategy.INSTANCE.idle(invoker.invoke());
            }
            FINISHED.await();
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    private static AeronArchive connect() {
        return AeronArchive.connect(new AeronArchive.Context()
            .controlRequestChannel(Session.IPC).controlResponseChannel(Session.IPC).idleStrategy(YieldingIdleStrategy.INSTANCE)
            .messageTimeoutNs(60_000_000_000L)
            .recordingSignalConsumer((session, correlationId, id, subscriptionId, position, kind) -> lastSignal = kind));
    }

    private static void catalogs(String[] dirs) {
        try (MediaDriver ignored = MediaDriver.launch()) {
            for (String dir : dirs) {
                long began = System.nanoTime();
                try (Archive ignoredToo = Archive.launch(new Archive.Context().archiveDirectoryName(dir)); AeronArchive archive = connect()) {
                    report(1, 0, began);
                    began = System.nanoTime();
                    report(Session.list(to -> archive.listRecordings(0, Integer.MAX_VALUE, to)).size(), 0, began);
                }
            }
        }
    }

    private static void stream(AeronArchive archive, String channel, long maxBytes, long maxNanos, String evict, int size)
        throws Exception {
        Aeron aeron = archive.context().aeron();
        CountersReader counters = aeron.countersReader();
        long id, count, end;
        try (ExclusivePublication publication = archive.addRecordedExclusivePublication(channel, 1)) {
            await("the recording", () -> RecordingPos.findCounterIdBySession(counters, publication.sessionId(), archive.archiveId()) >= 0);
            int counter = RecordingPos.findCounterIdBySession(counters, publication.sessionId(), archive.archiveId());
            id = RecordingPos.getRecordingId(counters, counter);
            long began = System.nanoTime();
            count = publish(publication, size, maxBytes, began + maxNanos);
            end = publication.position();
            await("the last write", () -> counters.getCounterValue(counter) >= publication.position());
            report(count, end, began);
            archive.stopRecording(publication);
        }
        await("the stop", () -> archive.getStopPosition(id) >= 0);
        replay(archive, id, count, end);
        check(new ProcessBuilder("sh", "-c", evict, System.getProperty("aeron.archive.dir")).start().waitFor() == 0, "the eviction failed");
        replay(archive, id, count, end);
        await("the purge", () -> {
            try {
                return archive.purgeRecording(id) >= 0;
            } catch (ArchiveException stillReplaying) {
                return false;
            }
        });
        await("the deletion", () -> archive.pollForRecordingSignals() >= 0 && lastSignal == RecordingSignal.DELETE);
    }

    private static void replay(AeronArchive archive, long id, long count, long end) {
        try (Subscription subscription = archive.replay(id, 0, end, "aeron:ipc", 2)) {
            await("the replay", subscription::isConnected);
            long began = System.nanoTime();
            read(subscription.imageAtIndex(0), end);
            report(replayed, end, began);
            equal(count, replayed, "messages replayed");
        }
    }

    private static long publish(ExclusivePublication publication, int size, long maxBytes, long deadline) {
        UnsafeBuffer message = new UnsafeBuffer(BufferUtil.allocateDirectAligned(size, 64));
        message.setMemory(0, size, (byte) 0x5a);
        long count = 0;
        while (publication.position() < maxBytes && System.nanoTime() < deadline) {
            for (int batch = Math.max(1, (1 << 18) / size); batch > 0; batch--) {
                message.putLong(0, count++);
                for (long result; (result = publication.offer(message, 0, size)) < 0; Thread.yield()) {
                    check(result != ExclusivePublication.NOT_CONNECTED, "the recording has stopped");
                }
            }
        }
        return count;
    }

    private static void read(Image image, long end) {
        replayed = 0;
        FragmentHandler handler = new ImageFragmentAssembler((buffer, offset, length, header) -> countInOrder(buffer, offset));
        while (image.position() < end && !image.isClosed()) {
            if (image.poll(handler, 1024) == 0) {
                Thread.yield();
            }
        }
    }

    private static void countInOrder(DirectBuffer buffer, int offset) {
        if (buffer.getLong(offset) == replayed) {
            replayed++;
        }
    }

    private static void report(long count, long bytes, long began) {
        System.out.println("result " + count + " " + bytes + " " + (System.nanoTime() - began));
    }
}
