package archive;

import archive.Session.Descriptor;
import archive.Session.Live;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.codecs.SourceLocation;

import java.util.ArrayList;
import java.util.List;
import java.util.function.LongConsumer;

import static archive.Checks.*;
import static archive.Messages.SPAN;
import static archive.Session.IPC;
import static archive.Session.SEGMENT;

/** Listing recordings, and changing what is stored. */
final class CatalogCases {
    private static final int PER_SEGMENT = SEGMENT / SPAN;

    public static void listsInOrderAndSkipsPurgedRecordings(Session s) {
        long a = s.record(1), b = s.record(1), c = s.record(1);
        same(List.of(a, b), ids(Session.list(to -> s.archive.listRecordings(a, 2, to))), "a full page");
        s.archive.purgeRecording(b);
        same(List.of(a, c), ids(Session.list(to -> s.archive.listRecordings(a, 100, to))), "a short page");
        same(List.of(), Session.list(to -> s.archive.listRecordings(c + 1, 100, to)), "past the end");
        same(List.of(), Session.list(to -> s.archive.listRecording(b, to)), "the purged one");
    }

    public static void findsByChannelStreamAndSession(Session s) {
        int stream = Session.newStream();
        Live red = s.start(IPC + "|alias=red", stream), blue = s.start(IPC + "|alias=blue", stream);
        same(List.of(blue.id()), ids(Session.list(to -> s.archive.listRecordingsForUri(0, 10, "alias=blue", stream, to))), "by alias");
        same(List.of(red.id(), blue.id()), ids(Session.list(to -> s.archive.listRecordingsForUri(0, 10, "", stream, to))), "by stream");
        int session = red.publication().sessionId();
        equal(red.id(), s.archive.findLastMatchingRecording(0, "alias=red", stream, session), "last match");
        equal(-1, s.archive.findLastMatchingRecording(0, "alias=blue", stream, session), "another session's channel");
        equal(-1, s.archive.findLastMatchingRecording(blue.id(), "alias=red", stream, session), "below the least id");
        s.stop(red);
        s.stop(blue);
    }

    public static void listsRecordingSubscriptions(Session s) {
        int one = Session.newStream(), two = Session.newStream();
        long a = s.archive.startRecording("aeron:ipc?alias=listed", one, SourceLocation.LOCAL);
        long b = s.archive.startRecording("aeron:ipc?alias=listed", two, SourceLocation.LOCAL);
        same(List.of(a, b), subscriptions(s, 10, one, false), "any stream");
        same(List.of(b), subscriptions(s, 10, two, true), "one stream");
        equal(1, subscriptions(s, 1, one, false).size(), "a page of one");
        s.archive.stopRecording(a);
        s.archive.stopRecording(b);
        same(List.of(), subscriptions(s, 10, one, false), "once stopped");
    }

    public static void updatesTheChannel(Session s) {
        long id = s.record(3), next = s.record(1);
        String longer = "aeron:ipc?term-length=64k|alias=" + "x".repeat(300);
        s.archive.updateChannel(id, longer);
        Descriptor d = s.describe(id);
        same(longer, d.original(), "original channel");
        same("aeron:ipc?alias=" + "x".repeat(300), d.stripped(), "stripped channel");
        s.holds(id, 0, 3);
        s.holds(next, 0, 1);
    }

    public static void refusesUnknownRecordings(Session s) {
        List<LongConsumer> requests = List.of(s.archive::getStartPosition, s.archive::getStopPosition,
            s.archive::getRecordingPosition, s.archive::getMaxRecordedPosition, s.archive::tryStopRecordingByIdentity,
            s.archive::purgeRecording, s.archive::deleteDetachedSegments, s.archive::attachSegments,
            id -> s.archive.truncateRecording(id, 0), id -> s.archive.detachSegments(id, SEGMENT),
            id -> s.archive.purgeSegments(id, SEGMENT), id -> s.archive.migrateSegments(id, id),
            id -> s.archive.extendRecording(id, IPC, 1, SourceLocation.LOCAL));
        for (LongConsumer request : requests) {
            refused(ArchiveException.UNKNOWN_RECORDING, "request " + requests.indexOf(request), () -> request.accept(1L << 40));
        }
    }

    public static void truncates(Session s) {
        long id = s.record(2 * PER_SEGMENT + 10);
        refused("an unaligned position", () -> s.archive.truncateRecording(id, 100));
        refused("a position past the end", () -> s.archive.truncateRecording(id, 9 * SEGMENT));
        equal(2, s.archive.truncateRecording(id, 50 * SPAN), "files deleted");
        equal(id, s.signal(RecordingSignal.DELETE).recordingId(), "recording in the signal");
        equal(50 * SPAN, s.archive.getStopPosition(id), "stop position");
        s.holds(id, 0, 50);
        s.whenIdle(() -> s.archive.truncateRecording(id, 0));
        s.signal(RecordingSignal.DELETE);
        equal(0, s.archive.getStopPosition(id), "stop position");
    }

    public static void keepsAnActiveRecording(Session s) {
        Live live = s.start(IPC);
        s.append(live, 2);
        refused(ArchiveException.ACTIVE_RECORDING, "truncating", () -> s.archive.truncateRecording(live.id(), 0));
        refused(ArchiveException.ACTIVE_RECORDING, "purging", () -> s.archive.purgeRecording(live.id()));
        s.stop(live);
        s.holds(live.id(), 0, 2);
    }

    public static void purgesARecording(Session s) {
        long id = s.record(PER_SEGMENT + 1);
        equal(2, s.archive.purgeRecording(id), "files deleted");
        s.signal(RecordingSignal.DELETE);
        refused(ArchiveException.UNKNOWN_RECORDING, "the purged recording", () -> s.archive.getStopPosition(id));
    }

    public static void detachesAttachesAndDeletesSegments(Session s) {
        int count = 3 * PER_SEGMENT + 5;
        long id = s.record(count);
        refused("the middle of a segment", () -> s.archive.detachSegments(id, SEGMENT + SPAN));
        refused("a segment past the end", () -> s.archive.detachSegments(id, 4 * SEGMENT));
        s.archive.detachSegments(id, 2 * SEGMENT);
        equal(2 * SEGMENT, s.archive.getStartPosition(id), "start once detached");
        equal(2, s.archive.attachSegments(id), "files attached");
        equal(0, s.archive.getStartPosition(id), "start once attached");
        s.archive.detachSegments(id, SEGMENT);
        equal(1, s.archive.deleteDetachedSegments(id), "files deleted");
        s.signal(RecordingSignal.DELETE);
        equal(0, s.archive.attachSegments(id), "files left to attach");
        s.holds(id, PER_SEGMENT, count);
    }

    public static void purgesSegmentsOfAnActiveRecording(Session s) {
        Live live = s.start(IPC);
        s.append(live, 2 * PER_SEGMENT + 5);
        equal(2, s.archive.purgeSegments(live.id(), 2 * SEGMENT), "files deleted");
        s.signal(RecordingSignal.DELETE);
        s.append(live, 5);
        s.stop(live);
        s.holds(live.id(), 2 * PER_SEGMENT, 2 * PER_SEGMENT + 10);
    }

    public static void migratesSegmentsToTheFront(Session s) {
        long[] halves = halves(s);
        equal(2, s.archive.migrateSegments(halves[0], halves[1]), "files moved");
        equal(0, s.archive.getStopPosition(halves[0]), "the source is empty");
        s.holds(halves[1], 0, 2 * PER_SEGMENT + 10);
    }

    public static void migratesSegmentsToTheBack(Session s) {
        long[] halves = halves(s);
        refused("an unrelated recording", () -> s.archive.migrateSegments(s.record(1), halves[0]));
        // A full segment is followed by an empty file, which is in the way until a truncation removes it.
        s.archive.truncateRecording(halves[0], 2 * SEGMENT);
        s.signal(RecordingSignal.DELETE);
        equal(1, s.archive.migrateSegments(halves[1], halves[0]), "files moved");
        s.holds(halves[0], 0, 2 * PER_SEGMENT + 10);
    }

    /** Two recordings of one stream that meet at a segment boundary. */
    private static long[] halves(Session s) {
        Descriptor front = s.describe(s.record(2 * PER_SEGMENT));
        Live back = s.start(RecordCases.at(front.stop(), front.initialTermId()), front.streamId());
        back.messages().next = 2 * PER_SEGMENT;
        s.append(back, 10);
        s.stop(back);
        return new long[] {front.id(), back.id()};
    }

    private static List<Long> ids(List<Descriptor> descriptors) {
        return descriptors.stream().map(Descriptor::id).toList();
    }

    private static List<Long> subscriptions(Session s, int count, int stream, boolean applyStream) {
        List<Long> found = new ArrayList<>();
        s.archive.listRecordingSubscriptions(0, count, "alias=listed", stream, applyStream,
            (session, correlationId, id, streamId, channel) -> found.add(id));
        found.sort(null);
        return found;
    }
}
