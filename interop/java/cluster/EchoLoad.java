package cluster;

import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.shadow.org.HdrHistogram.Histogram;
import org.agrona.BufferUtil;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * What "skein load --json" does, through the stock Java client with its driver on the same thread unless that is external.
 * Arguments: ingress endpoints, then phases. The driver's directory is aeron.dir.
 * With peer.bare, the load goes through a {@link BareLink} on that medium, and to no cluster.
 * An interrupt ends the current phase early, and skips the rest.
 */
public final class EchoLoad
{
    private static final long SECOND = TimeUnit.SECONDS.toNanos(1);
    private static final int SEND_BATCH = 256;
    private static final int POLLS_PER_PASS = 64;
    private static final double[] LADDER = {50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9};

    private static volatile boolean interrupted;

    private final AgentInvoker driver;
    private final Aeron aeron;
    private final Link link;
    private Phase phase;
    private long sent;
    private long acked;

    private EchoLoad(AgentInvoker driver, String endpoints)
    {
        this.driver = driver;
        aeron = Aeron.connect(new Aeron.Context().useConductorAgentInvoker(true).driverAgentInvoker(driver));
        String medium = System.getProperty("peer.bare");
        link = medium == null ? new SessionLink(aeron, driver, endpoints, this) : new BareLink(aeron, medium, this);
    }

    public static void main(String[] args)
    {
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> finishEarly(main)));
        MediaDriver.Context context = new MediaDriver.Context().threadingMode(ThreadingMode.INVOKER);
        context.dirDeleteOnStart(true).dirDeleteOnShutdown(true);
        try (MediaDriver driver = Tuning.EXTERNAL_DRIVER ? null : MediaDriver.launch(context))
        {
            EchoLoad load = new EchoLoad(driver == null ? null : driver.sharedAgentInvoker(), args[0]);
            for (int i = 1; i < args.length && !interrupted; i++)
            {
                load.phase = load.new Phase(args[i].split(":"));
                load.phase.run();
            }
            load.link.close();
            load.invokeDriver();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void finishEarly(Thread main)
    {
        interrupted = true;
        try
        {
            main.join(10_000);
        }
        catch (InterruptedException e)
        {
            Thread.currentThread().interrupt();
        }
    }

    private int invokeDriver()
    {
        return driver == null ? 0 : driver.invoke();
    }

    static void printLeader(int id)
    {
        System.out.println("{\"leader\":" + id + "}");
    }

    void onReply(DirectBuffer reply, int at, int length)
    {
        phase.check(reply, at, length);
    }

    void onNewLeader(int id)
    {
        // What was in flight may be lost, so it is sent again.
        sent = acked;
        phase.leaderChanges++;
        printLeader(id);
    }

    private final class Phase
    {
        final String sizes;
        final int minSize;
        final int sizeCount;
        final long window;
        final long rate;
        final UnsafeBuffer message;
        final Histogram latency = new Histogram(60 * SECOND, 3);
        final long sentBefore = sent;
        final long start;
        long end;
        long lastReply;
        long longestGap;
        long wrong;
        long leaderChanges;

        Phase(String[] spec)
        {
            sizes = spec[0];
            minSize = Integer.parseInt(sizes.replaceFirst("-.*", ""));
            sizeCount = Integer.parseInt(sizes.replaceFirst(".*-", "")) - minSize + 1;
            window = Long.parseLong(spec[1]);
            rate = Long.parseLong(spec[2]);
            message = new UnsafeBuffer(BufferUtil.allocateDirectAligned(minSize + sizeCount, 64));
            start = lastReply = System.nanoTime();
            end = start + (long)(Double.parseDouble(spec[3]) * SECOND);
        }

        int sizeOf(long sequence)
        {
            return minSize + (int)(((sequence * 0x9E3779B97F4A7C15L) >>> 33) % sizeCount);
        }

        void run()
        {
            IdleStrategy idle = Tuning.newIdleStrategy();
            long now = start;
            long nextHousekeeping = start;
            while (!link.isClosed() && now < (acked < sent ? end + 3 * SECOND : end))
            {
                int work = now < end ? send(now) : 0;
                work += invokeDriver();
                work += receive();
                now = System.nanoTime();
                if (now > nextHousekeeping)
                {
                    nextHousekeeping = now + SECOND / 100;
                    aeron.conductorAgentInvoker().invoke();
                    end = interrupted ? Math.min(end, now) : end;
                }
                idle.idle(work);
            }
            print(now);
        }

        int send(long now)
        {
            int offers = 0;
            for (; offers < SEND_BATCH && sent - acked < window; offers++)
            {
                long due = rate > 0 ? start + (sent - sentBefore) * SECOND / rate : now;
                if (due > now)
                {
                    break;
                }
                long sequence = sent + 1;
                int size = sizeOf(sequence);
                message.putLong(0, sequence);
                message.putLong(8, due);
                message.putLong(size - 8, ~sequence);
                long result = link.offer(message, size);
                if (result > 0)
                {
                    sent = sequence;
                }
                else if (result != Publication.ADMIN_ACTION)
                {
                    break;
                }
            }
            return offers;
        }

        int receive()
        {
            int total = 0;
            for (int polls = 0, count; polls < POLLS_PER_PASS && (count = link.poll()) > 0; polls++)
            {
                total += count;
            }
            return total;
        }

        void check(DirectBuffer reply, int at, int length)
        {
            long now = System.nanoTime();
            long sequence = reply.getLong(at);
            if (sequence != acked + 1 || length != sizeOf(sequence) || reply.getLong(at + length - 8) != ~sequence)
            {
                boolean resent = leaderChanges > 0 && sequence <= acked;
                wrong += resent ? 0 : 1;
                return;
            }
            acked = sequence;
            latency.recordValue(Math.max(now - reply.getLong(at + 8), 0));
            longestGap = Math.max(now - lastReply, longestGap);
            lastReply = now;
        }

        void print(long now)
        {
            System.out.printf(Locale.ROOT, "{\"size\":\"%s\",\"window\":%d,\"rate\":%d,", sizes, window, rate);
            System.out.printf(Locale.ROOT, "\"per_s\":%.0f,", (double)latency.getTotalCount() * SECOND / (now - start));
            System.out.printf(Locale.ROOT, "\"p50_us\":%.1f,\"p99_us\":%.1f,\"p999_us\":%.1f,", micros(50), micros(99), micros(99.9));
            System.out.print(Arrays.stream(LADDER).mapToObj(p -> String.format(Locale.ROOT, "%.1f", micros(p)))
                .collect(Collectors.joining(",", "\"ladder_us\":[", "],")));
            System.out.printf(Locale.ROOT, "\"gap_ms\":%.0f,", Math.max(longestGap, now - lastReply) / 1e6);
            System.out.printf(Locale.ROOT, "\"leader_changes\":%d,\"acked\":%d,", leaderChanges, acked);
            System.out.printf(Locale.ROOT, "\"unanswered\":%d,\"wrong\":%d}%n", sent - acked, wrong);
        }

        double micros(double percentile)
        {
            return latency.getValueAtPercentile(percentile) / 1e3;
        }
    }
}
