package backup;

import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.archive.Archive;
import io.aeron.archive.ArchiveThreadingMode;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.ClusteredMediaDriver;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.Header;
import io.aeron.security.AuthorisationService;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

import java.io.File;

/**
 * A stock Java member whose state is a count and a hash of the messages so far, with which it answers each.
 * An empty message only asks. Arguments: id, members, directory.
 */
public final class TallyMember implements ClusteredService
{
    static final String ANY_PORT = "aeron:udp?endpoint=127.0.0.1:0";

    private final UnsafeBuffer state = new UnsafeBuffer(new byte[16]);
    private Cluster cluster;

    public static void main(String[] args)
    {
        int id = Integer.parseInt(args[0]);
        File clusterDir = new File(args[2], "cluster");
        String endpoint = ClusterMember.findMember(ClusterMember.parse(args[1]), id).archiveEndpoint();
        ConsensusModule.Context module = new ConsensusModule.Context().clusterMemberId(id).clusterMembers(args[1]).clusterDir(clusterDir);
        module.ingressChannel("aeron:udp?term-length=1m").replicationChannel(ANY_PORT).errorHandler(Throwable::printStackTrace);
        module.authorisationServiceSupplier(() -> AuthorisationService.ALLOW_ALL);
        ClusteredMediaDriver.launch(driver(), archive(args[2], "aeron:udp?endpoint=" + endpoint), module);
        ClusteredServiceContainer.launch(new ClusteredServiceContainer.Context()
            .clusteredService(new TallyMember()).clusterDir(clusterDir).errorHandler(Throwable::printStackTrace));
    }

    static MediaDriver.Context driver()
    {
        return new MediaDriver.Context().threadingMode(ThreadingMode.SHARED).dirDeleteOnStart(true);
    }

    static Archive.Context archive(String dir, String controlChannel)
    {
        return new Archive.Context().archiveDir(new File(dir, "archive")).threadingMode(ArchiveThreadingMode.SHARED)
            .controlChannel(controlChannel).replicationChannel(ANY_PORT).recordingEventsEnabled(false);
    }

    @Override
    public void onStart(Cluster cluster, Image snapshot)
    {
        this.cluster = cluster;
        while (snapshot != null && snapshot.poll((data, at, length, header) -> state.putBytes(0, data, at, length), 1) == 0)
        {
            cluster.idleStrategy().idle();
        }
    }

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        for (int i = 0; i < length; i++)
        {
            state.putLong(8, state.getLong(8) * 31 + (data.getByte(at + i) & 0xff));
        }
        state.putLong(0, state.getLong(0) + Math.min(length, 1));
        for (long result = -2; result == -2 || result == -3; cluster.idleStrategy().idle(result > 0 ? 1 : 0))
        {
            result = from.offer(state, 0, state.capacity());
        }
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot)
    {
        while (snapshot.offer(state) < 0)
        {
            cluster.idleStrategy().idle();
        }
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp)
    {
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason)
    {
    }

    @Override
    public void onRoleChange(Cluster.Role role)
    {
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
