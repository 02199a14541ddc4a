package mixed;

import io.aeron.archive.Archive;
import io.aeron.cluster.ClusteredMediaDriver;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import org.agrona.CloseHelper;
import org.agrona.concurrent.ShutdownSignalBarrier;

import java.util.ArrayDeque;
import java.util.List;

/**
 * Runs stock parts, configured by Aeron's own properties, and prints their errors. The arguments name the parts:
 * "module" (with a driver and an archive), "service", or both. The service is Tally unless a property names another.
 */
public final class Member
{
    public static void main(String[] args)
    {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) ->
        {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        System.getProperties().putIfAbsent("aeron.cluster.service.class.name", Tally.class.getName());
        ArrayDeque<AutoCloseable> parts = new ArrayDeque<>();
        try (ShutdownSignalBarrier barrier = new ShutdownSignalBarrier())
        {
            if (List.of(args).contains("module"))
            {
                parts.push(ClusteredMediaDriver.launch(
                    new MediaDriver.Context(),
                    new Archive.Context().errorHandler(Member::print),
                    new ConsensusModule.Context().errorHandler(Member::print).terminationHook(barrier::signalAll)));
            }
            if (List.of(args).contains("service"))
            {
                ClusteredServiceContainer.Context context = new ClusteredServiceContainer.Context();
                // The module outlasts its service in an orderly stop.
                context.terminationHook(parts.isEmpty() ? barrier::signalAll : () -> {});
                parts.push(ClusteredServiceContainer.launch(context.errorHandler(Member::print)));
            }
            barrier.await();
            CloseHelper.closeAll(parts);
        }
    }

    private static void print(Throwable error)
    {
        System.out.println(java.time.LocalTime.now() + " " + error);
    }
}
