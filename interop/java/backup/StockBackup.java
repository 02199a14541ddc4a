package backup;

import io.aeron.archive.client.AeronArchive;
import io.aeron.cluster.ClusterBackup;
import io.aeron.cluster.ClusterBackupMediaDriver;
import io.aeron.security.CredentialsSupplier;

import java.io.File;
import java.nio.charset.StandardCharsets;

/**
 * Java's own ClusterBackup, which prints its position as "position=N" whenever that has moved.
 * Arguments: consensus endpoints, directory, own consensus endpoint. Properties: peer.credentials, peer.answer.
 */
public final class StockBackup implements CredentialsSupplier
{
    public static void main(String[] args) throws InterruptedException
    {
        ClusterBackup.Context context = new ClusterBackup.Context().clusterConsensusEndpoints(args[0]).clusterDir(new File(args[1], "cluster"));
        context.consensusChannel("aeron:udp?term-length=64k|endpoint=" + args[2]).catchupEndpoint("127.0.0.1:0");
        context.clusterArchiveContext(new AeronArchive.Context().controlRequestChannel("aeron:udp").controlResponseChannel(TallyMember.ANY_PORT));
        context.credentialsSupplier(new StockBackup()).errorHandler(Throwable::printStackTrace);
        ClusterBackupMediaDriver.launch(TallyMember.driver(), TallyMember.archive(args[1], TallyMember.ANY_PORT), context);
        System.out.println("backup is running");
        for (long shown = 0; ; Thread.sleep(10))
        {
            long position = context.liveLogPositionCounter().get();
            if (position > shown)
            {
                System.out.println("position=" + position);
                shown = position;
            }
        }
    }

    @Override
    public byte[] encodedCredentials()
    {
        return System.getProperty("peer.credentials", "").getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public byte[] onChallenge(byte[] challenge)
    {
        return System.getProperty("peer.answer", "").getBytes(StandardCharsets.UTF_8);
    }
}
