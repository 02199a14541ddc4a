package archive;

import archive.Session.Descriptor;
import archive.Session.Live;
import archive.Session.Signal;
import io.aeron.Subscription;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.ReplicationParams;
import io.aeron.archive.codecs.ControlResponseCode;
import io.aeron.archive.codecs.MessageHeaderEncoder;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.codecs.ReplicateRequestEncoder;
import io.aeron.archive.codecs.TaggedReplicateRequestEncoder;

import java.util.List;

import static archive.Checks.*;
import static archive.Messages.SPAN;
import static archive.Session.CONTROL_STREAM;
import static archive.Session.IPC;
import static java.nio.charset.StandardCharsets.US_ASCII;

/** The archive under test copies recordings from its peer. */
final class ReplicateCases {
    public static void copiesAStoppedRecording(Session s) {
        Session src = source(s);
        Descriptor original = src.describe(src.record(300));
        long replicationId = replicate(s, original.id(), new ReplicationParams());
        Signal created = s.signal(RecordingSignal.REPLICATE);
        equal(replicationId, created.correlationId(), "the signal's correlation id");
        s.signal(RecordingSignal.EXTEND);
        equal(original.stop(), s.signal(RecordingSignal.SYNC).position(), "position in sync");
        Descriptor copy = s.describe(finished(s));
        same(fixedPart(original), fixedPart(copy), "descriptor");
        s.holds(copy.id(), 0, 300);
    }

    public static void copiesAnEmptyRecording(Session s) {
        replicate(s, source(s).record(0), new ReplicationParams());
        s.signal(RecordingSignal.SYNC);
        equal(0, s.archive.getStopPosition(s.signal(RecordingSignal.REPLICATE_END).recordingId()), "stop position");
    }

    public static void stopsAtAPositionAndGoesOnLater(Session s) {
        long id = source(s).record(200);
        replicate(s, id, new ReplicationParams().stopPosition(70 * SPAN).replicationSessionId(7001).fileIoMaxLength(8192));
        long copy = finished(s);
        equal(70 * SPAN, s.archive.getStopPosition(copy), "stop position");
        replicate(s, id, new ReplicationParams().dstRecordingId(copy).replicationSessionId(7002));
        equal(copy, finished(s), "extended recording");
        s.holds(copy, 0, 200);
    }

    public static void followsAnActiveRecordingUntilStopped(Session s) {
        Session src = source(s);
        Live live = src.start(IPC);
        src.append(live, 10);
        long replicationId = replicate(s, live.id(), new ReplicationParams());
        long copy = s.signal(RecordingSignal.EXTEND).recordingId();
        src.append(live, 200);
        s.awaitRecorded(copy, 210 * SPAN);
        s.archive.stopReplication(replicationId);
        finished(s);
        refused(ArchiveException.UNKNOWN_REPLICATION, "a second stop", () -> s.archive.stopReplication(replicationId));
        src.stop(live);
        s.holds(copy, 0, 210);
    }

    public static void mergesWithTheLiveStream(Session s) {
        Session src = source(s);
        String control = Suite.newEndpoint();
        Live live = src.start(ReplayCases.liveChannel(control));
        src.append(live, 200);
        replicate(s, live.id(), new ReplicationParams().liveDestination("aeron:udp?endpoint=" + Suite.newEndpoint() + "|control=" + control));
        long copy = s.signal(RecordingSignal.MERGE).recordingId();
        // With the source's recording stopped, the rest can only come from the live stream.
        src.archive.stopRecording(live.subscriptionId());
        live.messages().write(live.publication(), 100);
        s.awaitRecorded(copy, 300 * SPAN);
        live.publication().close();
        finished(s);
        s.holds(copy, 0, 300);
    }

    public static void sharesItsImageThroughTags(Session s) {
        Session src = source(s);
        Live live = src.start(IPC);
        src.append(live, 1);
        long channelTag = s.aeron.nextCorrelationId(), subscriptionTag = s.aeron.nextCorrelationId();
        Subscription shared = s.own(s.aeron.addSubscription("aeron:udp?control-mode=manual|rejoin=false|session-id="
            + live.publication().sessionId() + "|tags=" + channelTag + "," + subscriptionTag, live.publication().streamId()));
        replicate(s, live.id(), new ReplicationParams().channelTagId(channelTag).subscriptionTagId(subscriptionTag));
        s.signal(RecordingSignal.EXTEND);
        src.append(live, 9);
        new Messages(0).readUntil(shared, 10);
        src.stop(live);
        s.holds(finished(s), 0, 10);
    }

    public static void copiesOverAResponseChannel(Session s) {
        String routed = Suite.peer.responseChannel();
        replicate(s, source(s).record(100), new ReplicationParams().replicationChannel(routed).srcResponseChannel(routed));
        s.holds(finished(s), 0, 100);
    }

    public static void showsCredentialsToTheSource(Session s) {
        long id = source(s).record(5);
        replicate(s, id, new ReplicationParams().encodedCredentials("open sesame".getBytes(US_ASCII)));
        s.holds(finished(s), 0, 5);
        replicate(s, id, new ReplicationParams().encodedCredentials("barley".getBytes(US_ASCII)));
        equal(ArchiveException.REPLICATION_CONNECTION_FAILURE, s.lateError().errorCode(), "code");
    }

    public static void reportsUnknownRecordings(Session s) {
        refused(ArchiveException.UNKNOWN_RECORDING, "an unknown destination", () -> replicate(s, 0, new ReplicationParams().dstRecordingId(1L << 40)));
        long replicationId = replicate(s, 1L << 40, new ReplicationParams());
        ArchiveException error = s.lateError();
        equal(ArchiveException.UNKNOWN_RECORDING, error.errorCode(), "code");
        equal(replicationId, error.correlationId(), "correlation id");
        s.signal(RecordingSignal.REPLICATE_END);
    }

    public static void acceptsTheOldRequests(Session s) {
        Session src = source(s);
        long id = s.aeron.nextCorrelationId();
        copyWith(s, id, new ReplicateRequestEncoder().wrapAndApplyHeader(ControlCases.RAW, 0, new MessageHeaderEncoder())
            .controlSessionId(s.archive.controlSessionId()).correlationId(id).srcRecordingId(src.record(5)).dstRecordingId(-1)
            .srcControlStreamId(CONTROL_STREAM).srcControlChannel(Suite.peer.controlChannel()).liveDestination("").limit());
        id = s.aeron.nextCorrelationId();
        copyWith(s, id, new TaggedReplicateRequestEncoder().wrapAndApplyHeader(ControlCases.RAW, 0, new MessageHeaderEncoder())
            .controlSessionId(s.archive.controlSessionId()).correlationId(id).srcRecordingId(src.record(5)).dstRecordingId(-1)
            .channelTagId(s.aeron.nextCorrelationId()).subscriptionTagId(s.aeron.nextCorrelationId())
            .srcControlStreamId(CONTROL_STREAM).srcControlChannel(Suite.peer.controlChannel()).liveDestination("").limit());
    }

    private static void copyWith(Session s, long id, int length) {
        same(ControlResponseCode.OK,
            ControlCases.exchange(s.archive.archiveProxy().publication(), s.archive.controlResponsePoller(), id, length).code(), "code");
        s.holds(finished(s), 0, 5);
    }

    private static Session source(Session s) {
        return s.own(new Session(Suite.peer));
    }

    private static long replicate(Session s, long id, ReplicationParams params) {
        return s.archive.replicate(id, CONTROL_STREAM, Suite.peer.controlChannel(), params);
    }

    /** Waits for a replication to end and its copy to stop, and returns the copy's id. */
    private static long finished(Session s) {
        s.signal(RecordingSignal.REPLICATE_END);
        return s.signal(RecordingSignal.STOP).recordingId();
    }

    private static List<Object> fixedPart(Descriptor d) {
        return List.of(d.startTime(), d.start(), d.stop(), d.initialTermId(), d.segmentLength(), d.termLength(), d.mtu(),
            d.streamId(), d.stripped(), d.original(), d.source());
    }
}
