package archive;

import archive.Session.Descriptor;
import archive.Session.Live;
import archive.Session.Signal;
import io.aeron.ChannelUriStringBuilder;
import io.aeron.ExclusivePublication;
import io.aeron.Subscription;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.RecordingEventsAdapter;
import io.aeron.archive.client.RecordingEventsListener;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.archive.status.RecordingPos;
import org.agrona.concurrent.status.CountersReader;

import java.util.ArrayList;
import java.util.List;

import static archive.Checks.*;
import static archive.Messages.SPAN;
import static archive.Session.IPC;

/** Starting, extending and stopping recordings. */
final class RecordCases {
    public static void recordsMessagesOfEverySize(Session s) {
        Live live = s.start(IPC);
        for (int i = 0; i < 200; i++) {
            live.messages().writeOne(live.publication(), 8 + i * 997 % 8000);
        }
        s.append(live, 0);
        s.stop(live);
        s.holds(live.id(), 0, 200);
    }

    public static void describesARecording(Session s) {
        Live live = s.start(IPC + "|alias=described");
        s.append(live, 5);
        ExclusivePublication p = live.publication();
        Descriptor d = s.describe(live.id());
        same(new Descriptor(live.id(), d.startTime(), -1, 0, -1, p.initialTermId(), Session.SEGMENT, 65536,
            p.maxPayloadLength() + 32, p.sessionId(), p.streamId(), d.stripped(), d.original(), "aeron:ipc"), d, "descriptor");
        check(Math.abs(d.startTime() - System.currentTimeMillis()) < 120_000, "the start time is in milliseconds");
        check(d.stripped().contains("alias=described") && !d.stripped().contains("term-length"), d.stripped());
        check(d.original().contains("term-length=64k"), d.original());
        s.stop(live);
        check(s.describe(live.id()).stopTime() >= d.startTime(), "the stop time is set");
    }

    public static void reportsPositions(Session s) {
        Live live = s.start(IPC);
        s.append(live, 5);
        same(List.of(0L, 5L * SPAN, -1L, 5L * SPAN), positions(s, live.id()), "while active");
        s.stop(live);
        same(List.of(0L, -1L, 5L * SPAN, 5L * SPAN), positions(s, live.id()), "once stopped");
    }

    public static void publishesAPositionCounter(Session s) {
        Live live = s.start(IPC);
        CountersReader counters = s.aeron.countersReader();
        int id = RecordingPos.findCounterIdBySession(counters, live.publication().sessionId(), s.archive.archiveId());
        equal(live.id(), RecordingPos.getRecordingId(counters, id), "recording id in the key");
        same("aeron:ipc", RecordingPos.getSourceIdentity(counters, id), "source in the key");
        s.append(live, 3);
        equal(3 * SPAN, counters.getCounterValue(id), "counter");
        s.stop(live);
        await("the counter to go", () -> !RecordingPos.isActive(counters, id, live.id()));
    }

    public static void spiesOnALocalUdpPublication(Session s) {
        Live live = s.start("aeron:udp?term-length=64k|ssc=true|endpoint=" + Suite.newEndpoint());
        s.append(live, 100);
        s.stop(live);
        s.holds(live.id(), 0, 100);
    }

    public static void recordsARemotePublicationUntilItCloses(Session s) {
        String channel = "aeron:udp?term-length=64k|endpoint=" + Suite.newEndpoint();
        int stream = Session.newStream();
        long subscriptionId = s.archive.startRecording(channel, stream, SourceLocation.REMOTE, true);
        ExclusivePublication publication = s.own(Suite.peer.aeron().addExclusivePublication(channel, stream));
        Signal start = s.signal(RecordingSignal.START);
        equal(subscriptionId, start.subscriptionId(), "subscription in the signal");
        new Messages(0).write(publication, 100);
        s.awaitRecorded(start.recordingId(), publication.position());
        publication.close();
        equal(100 * SPAN, s.signal(RecordingSignal.STOP).position(), "stop position");
        check(!s.archive.tryStopRecording(subscriptionId), "auto-stop has ended the subscription");
        check(s.describe(start.recordingId()).source().startsWith("127.0.0.1:"), "source identity");
        s.holds(start.recordingId(), 0, 100);
    }

    public static void recordsFromTheMiddleOfATerm(Session s) {
        Live live = s.start(at(5 * 65536 + 4096, 77));
        s.append(live, 300);
        s.stop(live);
        equal(5 * 65536 + 4096, s.archive.getStartPosition(live.id()), "start position");
        s.holds(live.id(), 0, 300);
    }

    public static void stopsByChannel(Session s) {
        int stream = Session.newStream();
        s.archive.startRecording(IPC, stream, SourceLocation.LOCAL);
        refused(ArchiveException.ACTIVE_SUBSCRIPTION, "a second start", () -> s.archive.startRecording(IPC, stream, SourceLocation.LOCAL));
        s.own(s.aeron.addExclusivePublication(IPC, stream));
        long id = s.signal(RecordingSignal.START).recordingId();
        s.archive.stopRecording(IPC, stream);
        equal(id, s.signal(RecordingSignal.STOP).recordingId(), "stopped recording");
        refused(ArchiveException.UNKNOWN_SUBSCRIPTION, "a second stop", () -> s.archive.stopRecording(IPC, stream));
    }

    public static void stopsByRecordingId(Session s) {
        Live live = s.start(IPC);
        check(s.archive.tryStopRecordingByIdentity(live.id()), "the first stop finds it");
        s.signal(RecordingSignal.STOP);
        check(!s.archive.tryStopRecordingByIdentity(live.id()), "the second does not");
        refused(ArchiveException.UNKNOWN_SUBSCRIPTION, "its subscription", () -> s.archive.stopRecording(live.subscriptionId()));
    }

    public static void refusesAMalformedChannel(Session s) {
        refused("a malformed channel", () -> s.archive.startRecording("carrier:pigeon", 1, SourceLocation.LOCAL));
    }

    public static void extendsWithBothRequests(Session s) {
        long id = s.record(100);
        for (int round = 1; round <= 2; round++) {
            Descriptor d = s.describe(id);
            ExclusivePublication publication = s.own(s.aeron.addExclusivePublication(at(d.stop(), d.initialTermId()), d.streamId()));
            String channel = "aeron:ipc?session-id=" + publication.sessionId();
            long subscriptionId = round == 1 ? s.archive.extendRecording(id, channel, d.streamId(), SourceLocation.LOCAL)
                : s.archive.extendRecording(id, channel, d.streamId(), SourceLocation.LOCAL, true);
            equal(d.stop(), s.signal(RecordingSignal.EXTEND).position(), "extend signal's position");
            refused(ArchiveException.ACTIVE_RECORDING, "extending an active recording",
                () -> s.archive.extendRecording(id, IPC, d.streamId(), SourceLocation.LOCAL));
            Live live = new Live(id, subscriptionId, publication, new Messages(round * 100));
            s.append(live, 100);
            s.stop(live);
        }
        s.holds(id, 0, 300);
    }

    public static void refusesAnExtensionThatDoesNotFit(Session s) {
        Descriptor d = s.describe(s.record(4));
        ExclusivePublication publication = s.own(s.aeron.addExclusivePublication(at(d.stop() + SPAN, d.initialTermId()), d.streamId()));
        s.archive.extendRecording(d.id(), "aeron:ipc?session-id=" + publication.sessionId(), d.streamId(), SourceLocation.LOCAL, true);
        equal(ArchiveException.INVALID_EXTENSION, s.lateError().errorCode(), "code");
        equal(d.stop(), s.archive.getStopPosition(d.id()), "stop position");
    }

    public static void publishesRecordingEvents(Session s) {
        List<String> events = new ArrayList<>();
        Subscription subscription = s.own(s.aeron.addSubscription(IPC, 30));
        RecordingEventsAdapter adapter = new RecordingEventsAdapter(new RecordingEventsListener() {
            public void onStart(long id, long start, int sessionId, int streamId, String channel, String source) {
                events.add("start " + id + " " + start + " " + source);
            }

            public void onProgress(long id, long start, long position) {
                events.add("progress " + id + " " + position);
            }

            public void onStop(long id, long start, long stop) {
                events.add("stop " + id + " " + stop);
            }
        }, subscription, 100);
        // Events are dropped until the archive has seen the subscriber, so the first recordings only prove the path.
        await("any event", () -> s.record(1) >= 0 && adapter.poll() > 0);
        Live live = s.start(IPC);
        s.append(live, 2);
        await("progress", () -> adapter.poll() >= 0 && events.contains("progress " + live.id() + " " + 2 * SPAN));
        s.stop(live);
        await("the stop", () -> adapter.poll() >= 0 && events.contains("stop " + live.id() + " " + 2 * SPAN));
        check(events.contains("start " + live.id() + " 0 aeron:ipc"), "the start is among " + events);
    }

    static String at(long position, int initialTermId) {
        return new ChannelUriStringBuilder().media("ipc").initialPosition(position, initialTermId, 65536).build();
    }

    private static List<Long> positions(Session s, long id) {
        return List.of(s.archive.getStartPosition(id), s.archive.getRecordingPosition(id), s.archive.getStopPosition(id),
            s.archive.getMaxRecordedPosition(id));
    }
}
