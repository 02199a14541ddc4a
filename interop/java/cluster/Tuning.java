package cluster;

import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.YieldingIdleStrategy;

/** The system properties that members and the load share, beyond Aeron's own. */
final class Tuning
{
    /** peer.idle is "backoff" or "yield". */
    static final boolean YIELDS = "yield".equals(System.getProperty("peer.idle"));
    static final String INGRESS_CHANNEL = System.getProperty("peer.ingress", "aeron:udp?term-length=64k");

    private Tuning()
    {
    }

    static IdleStrategy newIdleStrategy()
    {
        return YIELDS ? YieldingIdleStrategy.INSTANCE : new BackoffIdleStrategy();
    }
}
