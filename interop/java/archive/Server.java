package archive;

import io.aeron.archive.Archive;
import io.aeron.archive.ArchivingMediaDriver;
import io.aeron.driver.MediaDriver;
import io.aeron.security.Authenticator;
import io.aeron.security.SessionProxy;
import org.agrona.concurrent.ShutdownSignalBarrier;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

import static java.nio.charset.StandardCharsets.US_ASCII;

/** Java's driver and archive, set up from system properties. It prints each kind of request that it sees. */
public final class Server {
    public static void main(String[] args) {
        Set<Integer> seen = new HashSet<>();
        Archive.Context archive = new Archive.Context()
            .authenticatorSupplier(Passwords::new)
            .authorisationServiceSupplier(() -> (schema, template, type, principal) -> {
                if (seen.add(template)) {
                    System.out.println("template " + template);
                }
                return true;
            });
        try (ShutdownSignalBarrier barrier = new ShutdownSignalBarrier();
             ArchivingMediaDriver ignored = ArchivingMediaDriver.launch(new MediaDriver.Context(), archive)) {
            System.out.println("ready");
            barrier.await();
        }
    }

    /** Admits "open sesame" and no credentials at all, answers "knock" with a challenge, and rejects the rest. */
    private static final class Passwords implements Authenticator {
        private final Map<Long, String> offered = new HashMap<>();

        public void onConnectRequest(long session, byte[] credentials, long nowMs) {
            offered.put(session, new String(credentials, US_ASCII));
        }

        public void onChallengeResponse(long session, byte[] credentials, long nowMs) {
            offered.put(session, new String(credentials, US_ASCII));
        }

        public void onConnectedSession(SessionProxy session, long nowMs) {
            if ("knock".equals(offered.get(session.sessionId()))) {
                session.challenge("who is there?".getBytes(US_ASCII));
            } else {
                decide(session);
            }
        }

        public void onChallengedSession(SessionProxy session, long nowMs) {
            if (!"knock".equals(offered.get(session.sessionId()))) {
                decide(session);
            }
        }

        private void decide(SessionProxy session) {
            String password = offered.get(session.sessionId());
            if (password.isEmpty() || password.equals("open sesame")) {
                session.authenticate(new byte[0]);
            } else {
                session.reject();
            }
        }
    }
}
