package cluster;

import io.aeron.ExclusivePublication;
import io.aeron.FragmentAssembler;
import io.aeron.Image;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** The twin of interop/bench/benchmember. The orders are described in interop/bench/order. */
final class ScaleService extends EchoService
{
    private static final int CHUNK_LENGTH = 60_000;

    private final List<UnsafeBuffer> chunks = new ArrayList<>();
    private final UnsafeBuffer status = new UnsafeBuffer(new byte[5 * Long.BYTES]);
    private long counted;
    private long soundChunks;
    private long fired;
    private long snapshots;
    private long restored;

    @Override
    public void onStart(Cluster cluster, Image snapshot)
    {
        super.onStart(cluster, snapshot);
        if (snapshot == null)
        {
            return;
        }
        FragmentAssembler reader = new FragmentAssembler((data, at, length, header) ->
        {
            byte[] chunk = new byte[length];
            data.getBytes(at, chunk);
            keep(new UnsafeBuffer(chunk));
        });
        while (!snapshot.isEndOfStream() && !snapshot.isClosed())
        {
            cluster.idleStrategy().idle(snapshot.poll(reader, 64));
        }
        restored++;
    }

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        long n = data.getLong(at + 1);
        switch (data.getByte(at))
        {
            case 'C' -> counted++;
            case 'F' -> fill(n);
            case 'T' ->
            {
                schedule(n, timestamp + TimeUnit.DAYS.toMillis(1));
                schedule(n, timestamp - TimeUnit.MINUTES.toMillis(1));
            }
            case 'M' -> System.out.println("marked counted=" + counted + ".");
            case 'R' ->
            {
                long[] fields = {counted, soundChunks, fired, snapshots, restored};
                for (int i = 0; i < fields.length; i++)
                {
                    status.putLong(i * Long.BYTES, fields[i]);
                }
                super.onSessionMessage(from, timestamp, status, 0, status.capacity(), header);
            }
            default -> throw new IllegalArgumentException("unknown order " + data.getByte(at));
        }
    }

    private void fill(long count)
    {
        for (long i = 0; i < count; i++)
        {
            UnsafeBuffer chunk = new UnsafeBuffer(new byte[CHUNK_LENGTH]);
            chunk.setMemory(0, CHUNK_LENGTH, (byte)1);
            chunk.putLong(CHUNK_LENGTH - Long.BYTES, i);
            keep(chunk);
        }
    }

    private void keep(UnsafeBuffer chunk)
    {
        soundChunks += chunk.getLong(chunk.capacity() - Long.BYTES) == chunks.size() ? 1 : 0;
        chunks.add(chunk);
    }

    private void schedule(long timers, long base)
    {
        IdleStrategy idle = cluster.idleStrategy();
        for (long id = 0; id < timers; id++)
        {
            for (idle.reset(); !cluster.scheduleTimer(id, base + id * 7919 % 60_000); )
            {
                idle.idle();
            }
        }
    }

    @Override
    public void onTimerEvent(long correlationId, long timestamp)
    {
        fired++;
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot)
    {
        IdleStrategy idle = cluster.idleStrategy();
        for (UnsafeBuffer chunk : chunks)
        {
            for (idle.reset(); snapshot.offer(chunk) < 0; )
            {
                idle.idle();
            }
        }
        snapshots++;
    }

    // Printing each session would count against Java.
    @Override
    public void onSessionOpen(ClientSession session, long timestamp)
    {
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason)
    {
    }
}
