package cluster;

import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.BusySpinIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.YieldingIdleStrategy;

/** The system properties that members and the load share, beyond Aeron's own. */
final class Tuning
{
    /** One of "backoff", "yield" and "spin". */
    private static final String IDLE = System.getProperty("peer.idle", "backoff");
    static final boolean BACKS_OFF = IDLE.equals("backoff");
    static final boolean EXTERNAL_DRIVER = Boolean.getBoolean("peer.external.driver");
    static final String ANY_PORT = "aeron:udp?endpoint=" + System.getProperty("peer.host", "127.0.0.1") + ":0";
    static final String INGRESS_CHANNEL = System.getProperty("peer.ingress", "aeron:udp?term-length=64k");

    private Tuning()
    {
    }

    static IdleStrategy newIdleStrategy()
    {
        return switch (IDLE)
        {
            case "yield" -> YieldingIdleStrategy.INSTANCE;
            case "spin" -> BusySpinIdleStrategy.INSTANCE;
            default -> new BackoffIdleStrategy();
        };
    }
}
