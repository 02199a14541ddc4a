package cluster;

import io.aeron.Aeron;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.client.EgressListener;
import io.aeron.exceptions.AeronException;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.AgentInvoker;

import java.util.concurrent.TimeUnit;

/** One session of the stock client, or peer.sessions of them that take turns, each with at most one message in flight. */
final class SessionLink implements Link, EgressListener
{
    private static final long SECOND = TimeUnit.SECONDS.toNanos(1);
    private static final int COUNT = Integer.getInteger("peer.sessions", 1);

    private final AeronCluster[] sessions = new AeronCluster[COUNT];
    private final EchoLoad load;
    private int sender;
    private int receiver;

    SessionLink(Aeron aeron, AgentInvoker driver, String endpoints, EchoLoad load)
    {
        this.load = load;
        AeronCluster.Context context = new AeronCluster.Context().aeron(aeron).agentInvoker(driver).egressListener(this);
        context.ingressEndpoints(endpoints).ingressChannel(Tuning.INGRESS_CHANNEL).isIngressExclusive(COUNT == 1);
        context.egressChannel(COUNT == 1 ? Tuning.ANY_PORT : Tuning.ANY_PORT + "|term-length=64k");
        context.messageTimeoutNs(2 * SECOND).newLeaderTimeoutNs(40 * SECOND);
        sessions[0] = connect(context);
        int leader = sessions[0].leaderMemberId();
        EchoLoad.printLeader(leader);
        context.ingressEndpoints(endpoints.replaceFirst("(?:.*,)?(" + leader + "=[^,]*).*", "$1"));
        connectOthers(context.messageTimeoutNs(60 * SECOND));
    }

    /** One at a time, they would take a third of a second each. */
    private void connectOthers(AeronCluster.Context context)
    {
        AeronCluster.AsyncConnect[] attempts = new AeronCluster.AsyncConnect[COUNT];
        for (int connected = 1; connected < COUNT; Thread.yield())
        {
            context.aeron().conductorAgentInvoker().invoke();
            context.agentInvoker().invoke();
            for (int i = 1; i < COUNT; i++)
            {
                attempts[i] = attempts[i] == null ? AeronCluster.asyncConnect(context.clone()) : attempts[i];
                if (sessions[i] == null && (sessions[i] = attempts[i].poll()) != null)
                {
                    connected++;
                }
            }
        }
    }

    private static AeronCluster connect(AeronCluster.Context context)
    {
        for (long giveUp = System.nanoTime() + 60 * SECOND; ; )
        {
            try
            {
                return AeronCluster.connect(context.clone());
            }
            catch (AeronException failure)
            {
                if (System.nanoTime() > giveUp)
                {
                    throw failure;
                }
            }
        }
    }

    @Override
    public long offer(DirectBuffer message, int length)
    {
        long result = sessions[sender].offer(message, 0, length);
        sender = result > 0 ? (sender + 1) % COUNT : sender;
        return result;
    }

    @Override
    public int poll()
    {
        return sessions[receiver].pollEgress();
    }

    @Override
    public boolean isClosed()
    {
        return sessions[receiver].isClosed();
    }

    @Override
    public void close()
    {
        for (AeronCluster session : sessions)
        {
            session.close();
        }
    }

    @Override
    public void onMessage(long sessionId, long timestamp, DirectBuffer reply, int at, int length, Header header)
    {
        receiver = (receiver + 1) % COUNT;
        load.onReply(reply, at, length);
    }

    @Override
    public void onNewLeader(long sessionId, long termId, int leaderId, String endpoints)
    {
        load.onNewLeader(leaderId);
    }
}
