package archive;

import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.ArchiveProxy;
import io.aeron.archive.client.ControlResponsePoller;
import io.aeron.archive.codecs.ConnectRequestEncoder;
import io.aeron.archive.codecs.ControlResponseCode;
import io.aeron.archive.codecs.MessageHeaderEncoder;
import io.aeron.security.CredentialsSupplier;
import org.agrona.ExpandableArrayBuffer;
import org.agrona.SemanticVersion;
import org.agrona.concurrent.status.CountersReader;

import java.util.ArrayList;
import java.util.List;

import static archive.Checks.*;
import static java.nio.charset.StandardCharsets.US_ASCII;

/** Opening, authenticating and closing control sessions. */
final class ControlCases {
    /** Holds a request that today's client no longer has a method for. */
    static final ExpandableArrayBuffer RAW = new ExpandableArrayBuffer();

    public static void connectsOverIpc(Session s) {
        Session local = s.own(new Session(s.site, c -> c.controlRequestChannel(Session.IPC).controlResponseChannel(Session.IPC)));
        equal(s.archive.archiveId(), local.archive.archiveId(), "archive id");
        check(s.archive.controlSessionId() != local.archive.controlSessionId(), "sessions have ids of their own");
        local.holds(local.record(3), 0, 3);
    }

    public static void connectsOverAResponseChannel(Session s) {
        Session routed = s.own(new Session(s.site, c -> c.controlResponseChannel(s.site.responseChannel())));
        equal(2 * Messages.SPAN, routed.archive.getStopPosition(s.record(2)), "stop position");
    }

    public static void acceptsCredentials(Session s) {
        equal(s.archive.archiveId(), login(s, "open sesame", "", new ArrayList<>()).archive.archiveId(), "archive id");
    }

    public static void acceptsTheAnswerToAChallenge(Session s) {
        List<String> challenges = new ArrayList<>();
        equal(s.archive.archiveId(), login(s, "knock", "open sesame", challenges).archive.archiveId(), "archive id");
        same(List.of("who is there?"), challenges, "challenges");
    }

    public static void rejectsWrongCredentials(Session s) {
        refused(ArchiveException.AUTHENTICATION_REJECTED, "a wrong password", () -> login(s, "barley", "", new ArrayList<>()));
        refused(ArchiveException.AUTHENTICATION_REJECTED, "a wrong answer", () -> login(s, "knock", "barley", new ArrayList<>()));
    }

    public static void keepAliveLeavesTheSessionUsable(Session s) {
        check(s.archive.archiveProxy().keepAlive(s.archive.controlSessionId(), s.aeron.nextCorrelationId()), "sent");
        s.holds(s.record(1), 0, 1);
    }

    public static void closingFreesTheSessionCounter(Session s) {
        Session other = new Session(s.site);
        long id = other.archive.controlSessionId();
        await("the session's counter", () -> hasSessionCounter(s, id));
        other.close();
        await("the counter to go", () -> !hasSessionCounter(s, id));
    }

    public static void acceptsTheOldConnectRequest(Session s) {
        ControlResponsePoller reply = oldConnect(s, AeronArchive.Configuration.PROTOCOL_SEMANTIC_VERSION);
        same(ControlResponseCode.OK, reply.code(), "code");
        equal(1, SemanticVersion.major(reply.version()), "major version");
    }

    public static void refusesAnotherMajorVersion(Session s) {
        ControlResponsePoller reply = oldConnect(s, SemanticVersion.compose(9, 0, 0));
        same(ControlResponseCode.ERROR, reply.code(), "code");
        check(reply.errorMessage().contains("invalid client version"), reply.errorMessage());
    }

    private static Session login(Session s, String first, String answer, List<String> challenges) {
        return s.own(new Session(s.site, c -> c.credentialsSupplier(new CredentialsSupplier() {
            public byte[] encodedCredentials() {
                return first.getBytes(US_ASCII);
            }

            public byte[] onChallenge(byte[] challenge) {
                challenges.add(new String(challenge, US_ASCII));
                return answer.getBytes(US_ASCII);
            }
        })));
    }

    private static boolean hasSessionCounter(Session s, long sessionId) {
        CountersReader counters = s.aeron.countersReader();
        boolean[] found = new boolean[1];
        counters.forEach((id, type, key, label) ->
            found[0] |= type == 113 && key.getLong(0) == s.archive.archiveId() && key.getLong(8) == sessionId);
        return found[0];
    }

    private static ControlResponsePoller oldConnect(Session s, int version) {
        Subscription responses = s.own(s.aeron.addSubscription(Session.IPC, Session.newStream()));
        ExclusivePublication requests = s.own(s.aeron.addExclusivePublication(Session.IPC, Session.CONTROL_STREAM));
        long id = s.aeron.nextCorrelationId();
        ControlResponsePoller reply = exchange(requests, new ControlResponsePoller(responses), id, new ConnectRequestEncoder()
            .wrapAndApplyHeader(RAW, 0, new MessageHeaderEncoder())
            .correlationId(id).responseStreamId(responses.streamId()).version(version).responseChannel(Session.IPC).limit());
        new ArchiveProxy(requests).closeSession(reply.controlSessionId());
        return reply;
    }

    /** Sends the request in {@link #RAW} and waits for the reply. */
    static ControlResponsePoller exchange(Publication to, ControlResponsePoller from, long id, int length) {
        await("room for the request", () -> to.offer(RAW, 0, length) > 0);
        await("the reply", () -> from.poll() > 0 && from.isPollComplete() && from.correlationId() == id);
        return from;
    }
}
