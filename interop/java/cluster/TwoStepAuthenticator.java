package cluster;

import io.aeron.security.Authenticator;
import io.aeron.security.SessionProxy;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/**
 * Challenges the credentials "admin" with "password?" and accepts the answer "secret".
 * Lets "guest" in with no principal, and rejects everyone else.
 */
final class TwoStepAuthenticator implements Authenticator
{
    private final Map<Long, String> latest = new HashMap<>();

    @Override
    public void onConnectRequest(long sessionId, byte[] credentials, long nowMs)
    {
        latest.put(sessionId, new String(credentials, StandardCharsets.UTF_8));
    }

    @Override
    public void onChallengeResponse(long sessionId, byte[] credentials, long nowMs)
    {
        latest.put(sessionId, "answer " + new String(credentials, StandardCharsets.UTF_8));
    }

    @Override
    public void onConnectedSession(SessionProxy session, long nowMs)
    {
        switch (latest.get(session.sessionId()))
        {
            case "admin" -> session.challenge("password?".getBytes(StandardCharsets.UTF_8));
            case "guest" -> session.authenticate(new byte[0]);
            default -> session.reject();
        }
    }

    @Override
    public void onChallengedSession(SessionProxy session, long nowMs)
    {
        String said = latest.get(session.sessionId());
        if (said.equals("answer secret"))
        {
            session.authenticate("admin".getBytes(StandardCharsets.UTF_8));
        }
        else if (said.startsWith("answer "))
        {
            session.reject();
        }
    }
}
