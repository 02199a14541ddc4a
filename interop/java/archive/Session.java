package archive;

import io.aeron.Aeron;
import io.aeron.ChannelUri;
import io.aeron.ExclusivePublication;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.RecordingDescriptorConsumer;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.codecs.SourceLocation;
import org.agrona.CloseHelper;
import org.agrona.concurrent.SleepingMillisIdleStrategy;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

import static archive.Checks.*;

/** One control session on the archive's own driver, and whatever a case opens through it. */
final class Session implements AutoCloseable {
    static final String IPC = "aeron:ipc?term-length=64k";
    static final String ANY_PORT = "aeron:udp?endpoint=127.0.0.1:0";
    static final int CONTROL_STREAM = 10;
    static final int SEGMENT = 128 * 1024;

    /** An archive, with a client of its driver. */
    record Site(Aeron aeron, String controlEndpoint, String responseEndpoint) {
        String controlChannel() {
            return "aeron:udp?endpoint=" + controlEndpoint;
        }

        String responseChannel() {
            return "aeron:udp?control-mode=response|control=" + responseEndpoint;
        }
    }

    record Signal(RecordingSignal kind, long correlationId, long recordingId, long subscriptionId, long position) { }

    record Descriptor(long id, long startTime, long stopTime, long start, long stop, int initialTermId, int segmentLength,
                      int termLength, int mtu, int sessionId, int streamId, String stripped, String original, String source) { }

    /** A recording that a case is making. */
    record Live(long id, long subscriptionId, ExclusivePublication publication, Messages messages) { }

    private static int lastStream = 1000;

    final Site site;
    final Aeron aeron;
    final AeronArchive archive;
    private final List<Signal> signals = new ArrayList<>();
    private final List<Throwable> errors = new ArrayList<>();
    private final List<AutoCloseable> opened = new ArrayList<>();

    Session(Site site) {
        this(site, context -> context);
    }

    Session(Site site, UnaryOperator<AeronArchive.Context> adjust) {
        this.site = site;
        aeron = site.aeron();
        archive = AeronArchive.connect(adjust.apply(new AeronArchive.Context()
            .aeron(aeron).controlRequestChannel(site.controlChannel()).controlResponseChannel(ANY_PORT)
            .messageTimeoutNs(30_000_000_000L).idleStrategy(new SleepingMillisIdleStrategy(1)).errorHandler(errors::add)
            .recordingSignalConsumer((session, correlationId, recordingId, subscriptionId, position, kind) ->
                signals.add(new Signal(kind, correlationId, recordingId, subscriptionId, position)))));
    }

    static int newStream() {
        return ++lastStream;
    }

    <T extends AutoCloseable> T own(T resource) {
        opened.add(resource);
        return resource;
    }

    /** Waits for the first signal of a kind that has not been taken yet. */
    Signal signal(RecordingSignal kind) {
        await("signal " + kind, () -> {
            check(errors.isEmpty(), "waiting for " + kind + ": " + errors);
            return hasSignal(kind);
        });
        Signal found = signals.stream().filter(s -> s.kind() == kind).findFirst().orElseThrow();
        signals.remove(found);
        return found;
    }

    boolean hasSignal(RecordingSignal kind) {
        archive.pollForRecordingSignals();
        return signals.stream().anyMatch(s -> s.kind() == kind);
    }

    /** Waits for an error that answers no waiting request. */
    ArchiveException lateError() {
        await("an error", () -> {
            archive.pollForRecordingSignals();
            return !errors.isEmpty();
        });
        return (ArchiveException) errors.remove(0);
    }

    Live start(String channel) {
        return start(channel, newStream());
    }

    Live start(String channel, int stream) {
        ExclusivePublication publication = own(aeron.addExclusivePublication(channel, stream));
        long subscriptionId = archive.startRecording(
            ChannelUri.addSessionId(channel, publication.sessionId()), stream, SourceLocation.LOCAL);
        return new Live(signal(RecordingSignal.START).recordingId(), subscriptionId, publication, new Messages(0));
    }

    void append(Live live, int count) {
        live.messages().write(live.publication(), count);
        awaitRecorded(live.id(), live.publication().position());
    }

    void awaitRecorded(long id, long position) {
        await("position " + position + " to be recorded", () -> archive.getMaxRecordedPosition(id) >= position);
    }

    void stop(Live live) {
        archive.stopRecording(live.subscriptionId());
        equal(live.publication().position(), signal(RecordingSignal.STOP).position(), "stop signal's position");
        live.publication().close();
    }

    /** Makes a stopped recording. */
    long record(int count) {
        Live live = start(IPC);
        append(live, count);
        stop(live);
        return live.id();
    }

    Subscription replay(long id, long position, long length) {
        return own(archive.replay(id, position, length, "aeron:ipc", newStream()));
    }

    /** Checks that a recording holds just the messages from {@code first} up to {@code end}. */
    void holds(long id, long first, long end) {
        try (Subscription replay = replay(id, AeronArchive.NULL_POSITION, AeronArchive.REPLAY_ALL_AND_STOP)) {
            new Messages(first).readAll(replay, end);
        }
    }

    Descriptor describe(long id) {
        List<Descriptor> found = list(consumer -> archive.listRecording(id, consumer));
        equal(1, found.size(), "descriptors of recording " + id);
        return found.get(0);
    }

    static List<Descriptor> list(Consumer<RecordingDescriptorConsumer> request) {
        List<Descriptor> found = new ArrayList<>();
        request.accept((session, correlationId, id, startTime, stopTime, start, stop, initialTermId, segmentLength,
                        termLength, mtu, sessionId, streamId, stripped, original, source) ->
            found.add(new Descriptor(id, startTime, stopTime, start, stop, initialTermId, segmentLength, termLength, mtu,
                sessionId, streamId, stripped, original, source)));
        return found;
    }

    /** Repeats a request that is refused while the archive still holds a replay that has ended. */
    void whenIdle(Runnable request) {
        await("replays to end", () -> {
            try {
                request.run();
                return true;
            } catch (ArchiveException e) {
                if (e.errorCode() != ArchiveException.ACTIVE_RECORDING) {
                    throw e;
                }
                return false;
            }
        });
    }

    public void close() {
        CloseHelper.closeAll(opened);
        archive.close();
    }
}
