package archive;

import archive.Session.Live;
import io.aeron.Counter;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.ReplayMerge;
import io.aeron.archive.client.ReplayParams;

import static archive.Checks.*;
import static archive.Messages.SPAN;
import static archive.Session.ANY_PORT;
import static archive.Session.IPC;

/** Replaying, and stopping replays. */
final class ReplayCases {
    /** A publication that subscribers join through its control endpoint, and that runs with only a spy. */
    static String liveChannel(String control) {
        return "aeron:udp?term-length=64k|ssc=true|control-mode=dynamic|control=" + control;
    }

    public static void replaysARange(Session s) {
        new Messages(100).readAll(s.replay(s.record(300), 100 * SPAN, 50 * SPAN), 150);
    }

    public static void finishesTheFrameInWhichALengthEnds(Session s) {
        new Messages(0).readAll(s.replay(s.record(10), 0, 3 * SPAN + 1), 4);
    }

    public static void endsAtTheStopPosition(Session s) {
        new Messages(7).readAll(s.replay(s.record(10), 7 * SPAN, Long.MAX_VALUE), 10);
    }

    public static void replaysOverUdpInSmallReads(Session s) {
        long id = s.record(200);
        Subscription to = s.own(Suite.peer.aeron().addSubscription(ANY_PORT, Session.newStream()));
        await("the port", () -> to.tryResolveChannelEndpointPort() != null);
        long replayId = s.archive.startReplay(id, to.tryResolveChannelEndpointPort(), to.streamId(), new ReplayParams().fileIoMaxLength(4096));
        await("the image", () -> to.imageBySessionId((int) replayId) != null);
        new Messages(0).readAll(to, 200);
    }

    public static void replaysOverAResponseChannel(Session s) {
        long id = s.record(100);
        Session routed = s.own(new Session(s.site, c -> c.controlResponseChannel(s.site.responseChannel())));
        new Messages(0).readAll(s.own(routed.archive.replay(id, s.site.responseChannel(), Session.newStream(), new ReplayParams())), 100);
    }

    public static void followsAnActiveRecordingUntilItStops(Session s) {
        Live live = s.start(IPC);
        s.append(live, 10);
        Subscription replay = s.replay(live.id(), 0, -1);
        Messages read = new Messages(0);
        for (int end = 30; end <= 290; end += 20) {
            s.append(live, 20);
            read.readUntil(replay, end);
        }
        s.stop(live);
        read.readAll(replay, 290);
    }

    public static void endsAtWhatIsRecordedSoFar(Session s) {
        Live live = s.start(IPC);
        s.append(live, 10);
        s.holds(live.id(), 0, 10);
        s.stop(live);
    }

    public static void staysBelowALimitCounter(Session s) {
        long id = s.record(40);
        Counter limit = s.own(s.aeron.addCounter(10_001, "limit"));
        limit.set(10 * SPAN);
        Subscription to = s.own(s.aeron.addSubscription("aeron:ipc", Session.newStream()));
        s.archive.startBoundedReplay(id, 0, 30 * SPAN, limit.id(), "aeron:ipc", to.streamId());
        Messages read = new Messages(0);
        read.readUntil(to, 10);
        s.archive.getStopPosition(id);
        equal(0, to.poll(read.handler, 10), "fragments past the limit");
        limit.set(40 * SPAN);
        read.readAll(to, 30);
    }

    public static void stopsOneReplayOrAll(Session s) {
        Live live = s.start(IPC);
        s.append(live, 1);
        Subscription to = s.own(s.aeron.addSubscription("aeron:ipc", Session.newStream()));
        long[] ids = new long[3];
        Image[] images = new Image[3];
        for (int i = 0; i < 3; i++) {
            int session = (int) (ids[i] = s.archive.startReplay(live.id(), 0, -1, "aeron:ipc", to.streamId()));
            await("the image", () -> to.imageBySessionId(session) != null);
            images[i] = to.imageBySessionId(session);
        }
        s.archive.stopReplay(ids[0]);
        await("the first to end", () -> ended(images[0]));
        check(!ended(images[1]) && !ended(images[2]), "the others go on");
        s.archive.stopAllReplays(live.id());
        await("the rest to end", () -> ended(images[1]) && ended(images[2]));
        s.archive.stopReplay(ids[0]);
        s.stop(live);
    }

    public static void refusesBadReplays(Session s) {
        long id = s.record(4);
        refused(ArchiveException.UNKNOWN_RECORDING, "an unknown id", () -> s.replay(1L << 40, 0, -1));
        refused("an unaligned position", () -> s.replay(id, 7, -1));
        refused("the stop position", () -> s.replay(id, 4 * SPAN, -1));
        refused("a negative length", () -> s.replay(id, 0, -9));
        refused("reads below the MTU", () -> s.archive.startReplay(id, "aeron:ipc", 1, new ReplayParams().fileIoMaxLength(64)));
        long empty = s.record(0);
        refused(ArchiveException.EMPTY_RECORDING, "an empty recording", () -> s.replay(empty, -1, -2));
    }

    public static void mergesAReplayWithTheLiveStream(Session s) {
        String control = Suite.newEndpoint();
        Live live = s.start(liveChannel(control));
        s.append(live, 200);
        int session = live.publication().sessionId();
        Subscription to = s.own(s.aeron.addSubscription("aeron:udp?control-mode=manual|session-id=" + session, live.publication().streamId()));
        ReplayMerge merge = s.own(new ReplayMerge(to, s.archive, "aeron:udp?session-id=" + session, ANY_PORT,
            "aeron:udp?endpoint=" + Suite.newEndpoint() + "|control=" + control, live.id(), 0, System::currentTimeMillis, 30_000));
        Messages read = new Messages(0);
        await("the merge", () -> merge.poll(read.handler, 256) >= 0 && merge.isMerged());
        s.archive.stopRecording(live.subscriptionId());
        live.messages().write(live.publication(), 10);
        read.readUntil(to, 210);
    }

    private static boolean ended(Image image) {
        image.poll((buffer, offset, length, header) -> { }, 10);
        return image.isEndOfStream() || image.isClosed();
    }
}
