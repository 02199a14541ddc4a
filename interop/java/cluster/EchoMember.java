package cluster;

import io.aeron.Aeron;
import io.aeron.AeronCounters;
import io.aeron.RethrowingErrorHandler;
import io.aeron.archive.Archive;
import io.aeron.archive.ArchiveThreadingMode;
import io.aeron.archive.ArchiveTool;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.AeronArchive;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.NoOpLock;
import org.agrona.concurrent.YieldingIdleStrategy;

import java.io.File;
import java.util.Set;

/**
 * A stock Java member that runs {@link EchoService}. Arguments: id, members, directory. The driver's directory is aeron.dir.
 * Properties: peer.threads (DEDICATED, SHARED or INVOKER), peer.authenticate, peer.scale (to run {@link ScaleService}),
 * peer.garbage (to run {@link GarbageService}), and those of {@link Tuning}.
 */
public final class EchoMember
{
    private static final String LOCAL_CONTROL = "aeron:ipc?term-length=64k";
    private static final String THREADS = System.getProperty("peer.threads", "DEDICATED");
    private static final boolean SCALE = Boolean.getBoolean("peer.scale");
    private static final boolean GARBAGE = Boolean.getBoolean("peer.garbage");

    private final int id;
    private final String members;
    private final File dir;

    private EchoMember(String[] args)
    {
        id = Integer.parseInt(args[0]);
        members = args[1];
        dir = new File(args[2]);
        // The service and the module would race to make it.
        new File(dir, "cluster").mkdirs();
    }

    public static void main(String[] args)
    {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) ->
        {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        EchoMember member = new EchoMember(args);
        AgentInvoker driver = Tuning.EXTERNAL_DRIVER ? null : startDriver();
        AgentInvoker archive = member.startOrRepairArchive(driver);
        // Launching needs the driver, which may run only once this thread invokes it.
        new Thread(member::startService).start();
        if (archive == null)
        {
            ConsensusModule.launch(member.moduleContext());
        }
        else
        {
            member.runOnThisThread(driver, archive);
        }
    }

    /** Returns null when the driver has threads of its own. */
    private static AgentInvoker startDriver()
    {
        MediaDriver.Context context = new MediaDriver.Context().threadingMode(ThreadingMode.valueOf(THREADS));
        if (!Tuning.BACKS_OFF)
        {
            context.sharedIdleStrategy(Tuning.newIdleStrategy());
        }
        return MediaDriver.launch(context.dirDeleteOnStart(true).dirDeleteOnShutdown(true)).sharedAgentInvoker();
    }

    /** A kill can tear the last write, which Java leaves for an operator to cut off. */
    private AgentInvoker startOrRepairArchive(AgentInvoker driver)
    {
        try
        {
            return startArchive(driver);
        }
        catch (ArchiveException refusal)
        {
            if (!refusal.getMessage().contains("ArchiveTool verify"))
            {
                throw refusal;
            }
            ArchiveTool.verify(System.out, new File(dir, "archive"), Set.of(), null, tornSegment -> true);
            return startArchive(driver);
        }
    }

    /** Returns null when the archive has threads of its own. */
    private AgentInvoker startArchive(AgentInvoker driver)
    {
        String endpoint = ClusterMember.findMember(ClusterMember.parse(members), id).archiveEndpoint();
        Archive.Context context = new Archive.Context();
        context.archiveDir(new File(dir, "archive")).recordingEventsEnabled(false);
        context.controlChannel("aeron:udp?endpoint=" + endpoint).localControlChannel(LOCAL_CONTROL)
            .replicationChannel(Tuning.ANY_PORT);
        context.threadingMode(ArchiveThreadingMode.valueOf(THREADS)).idleStrategySupplier(Tuning::newIdleStrategy);
        return Archive.launch(context.mediaDriverAgentInvoker(driver)).invoker();
    }

    private void startService()
    {
        ClusteredServiceContainer.Context context = new ClusteredServiceContainer.Context();
        context.clusteredService(SCALE ? new ScaleService() : GARBAGE ? new GarbageService() : new EchoService());
        context.clusterDir(new File(dir, "cluster")).archiveContext(localArchive());
        context.idleStrategySupplier(Tuning::newIdleStrategy).errorHandler(Throwable::printStackTrace);
        ClusteredServiceContainer.launch(context);
    }

    private ConsensusModule.Context moduleContext()
    {
        ConsensusModule.Context context = new ConsensusModule.Context();
        context.clusterMemberId(id).clusterMembers(members).clusterDir(new File(dir, "cluster"));
        context.ingressChannel(Tuning.INGRESS_CHANNEL).replicationChannel(Tuning.ANY_PORT).archiveContext(localArchive());
        context.idleStrategySupplier(Tuning::newIdleStrategy).errorHandler(Throwable::printStackTrace);
        if (Boolean.getBoolean("peer.authenticate"))
        {
            context.authenticatorSupplier(TwoStepAuthenticator::new);
            context.authorisationServiceSupplier(() -> (schema, action, type, principal) -> principal.length > 0);
        }
        else if (SCALE)
        {
            context.authorisationServiceSupplier(() -> (schema, action, type, principal) -> true);
        }
        return context;
    }

    private static AeronArchive.Context localArchive()
    {
        return new AeronArchive.Context().controlRequestChannel(LOCAL_CONTROL).controlResponseChannel(LOCAL_CONTROL);
    }

    /** The module blocks on the archive and the driver, so its idle strategy has to keep both running. */
    private void runOnThisThread(AgentInvoker driver, AgentInvoker archive)
    {
        IdleStrategy rest = Tuning.newIdleStrategy();
        IdleStrategy runOthers = new IdleStrategy()
        {
            @Override
            public void idle(int moduleWork)
            {
                int driverWork = driver == null ? 0 : driver.invoke();
                rest.idle(moduleWork + driverWork + archive.invoke());
            }

            @Override
            public void idle()
            {
                idle(0);
            }

            @Override
            public void reset()
            {
                rest.reset();
            }
        };

        Aeron.Context client = new Aeron.Context().useConductorAgentInvoker(true).driverAgentInvoker(driver);
        client.clientLock(NoOpLock.INSTANCE).awaitingIdleStrategy(YieldingIdleStrategy.INSTANCE);
        Aeron aeron = Aeron.connect(client.subscriberErrorHandler(RethrowingErrorHandler.INSTANCE));

        ConsensusModule.Context context = moduleContext().aeron(aeron).useAgentInvoker(true);
        context.errorCounter(aeron.addCounter(AeronCounters.CLUSTER_CONSENSUS_MODULE_ERROR_COUNT_TYPE_ID, "module errors"));
        context.idleStrategySupplier(() -> runOthers).archiveContext().idleStrategy(runOthers);
        for (AgentInvoker module = ConsensusModule.launch(context).conductorAgentInvoker(); !module.isClosed(); )
        {
            runOthers.idle(module.invoke());
        }
    }
}
