package cluster;

import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;

/** Returns each message to its sender, and prints the events that tests wait for. */
class EchoService implements ClusteredService
{
    Cluster cluster;

    @Override
    public void onStart(Cluster cluster, Image snapshot)
    {
        this.cluster = cluster;
    }

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        if (from == null || !mustRetry(from.offer(data, at, length)))
        {
            return;
        }
        cluster.idleStrategy().reset();
        do
        {
            cluster.idleStrategy().idle();
        }
        while (mustRetry(from.offer(data, at, length)));
    }

    private static boolean mustRetry(long result)
    {
        return result == Publication.BACK_PRESSURED || result == Publication.ADMIN_ACTION;
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp)
    {
        System.out.println("opened session=" + session.id() + " channel=" + session.responseChannel());
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason)
    {
        System.out.println("closed session=" + session.id() + " reason=" + reason);
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot)
    {
        System.out.println("took snapshot");
    }

    @Override
    public void onRoleChange(Cluster.Role role)
    {
        System.out.println("role=" + role);
    }

    @Override
    public void onTimerEvent(long correlationId, long timestamp)
    {
    }

    @Override
    public void onTerminate(Cluster cluster)
    {
    }
}
