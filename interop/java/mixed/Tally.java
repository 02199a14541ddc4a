package mixed;

import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.logbuffer.Header;
import org.agrona.BitUtil;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

import java.util.function.LongSupplier;
import java.util.stream.Collectors;

/** The twin of the Go service in interop/mixed/tally, which describes both. */
public final class Tally implements ClusteredService
{
    private static final int RELAY = 1, SPOIL = 2, REPORT_INTERVAL = 50, TICK_INTERVAL_MS = 20;
    /** Offsets in the state. */
    private static final int ADDED = 0, DIGEST = 8, TICKS = 16, OFFERED = 24, HEARD = 32, OPENED = 40, CLOSED = 48,
        FAULTS = 56, RELAYING = 64, SPOILED = 72, LENGTH = 80;

    private final UnsafeBuffer state = new UnsafeBuffer(new byte[LENGTH]);
    private Cluster cluster;

    @Override
    public void onStart(Cluster cluster, Image snapshot)
    {
        this.cluster = cluster;
        while (snapshot != null && snapshot.poll((data, at, length, header) -> state.putBytes(0, data, at, length), 1) == 0)
        {
            cluster.idleStrategy().idle();
        }
        print("start");
    }

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        for (int i = 0; i < length; i++)
        {
            digest(data.getByte(at + i) & 0xff);
        }
        long first = data.getLong(at);
        note(first);
        if (from == null)
        {
            expect(HEARD, first);
            if (state.getLong(RELAYING) != 0 && state.getLong(HEARD) == state.getLong(OFFERED))
            {
                offer();
            }
            return;
        }
        long number = data.getLong(at + 8);
        if (first == RELAY)
        {
            state.putLong(RELAYING, number);
            offer();
        }
        else if (first == SPOIL)
        {
            state.putLong(SPOILED, number);
        }
        else if (number == state.getLong(ADDED) + 1)
        {
            if (increment(ADDED) == 1)
            {
                schedule(1);
            }
            if (number % REPORT_INTERVAL == 0)
            {
                print("report");
            }
        }
        insist(() -> from.offer(state, 0, LENGTH));
    }

    @Override
    public void onTimerEvent(long id, long timestamp)
    {
        note(id);
        if (expect(TICKS, id))
        {
            schedule(id + 1);
            offer();
        }
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp)
    {
        note(session.id());
        increment(OPENED);
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason)
    {
        note(session.id() * 4 + reason.value());
        increment(CLOSED);
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot)
    {
        if (state.getLong(SPOILED) != 0)
        {
            print("spoiled");
            throw new IllegalStateException("the snapshot is spoiled");
        }
        print("snapshot");
        insist(() -> snapshot.offer(state));
    }

    @Override
    public void onRoleChange(Cluster.Role role)
    {
        System.out.println("role=" + role);
    }

    @Override
    public void onTerminate(Cluster cluster)
    {
    }

    private void schedule(long id)
    {
        while (!cluster.scheduleTimer(id, cluster.time() + TICK_INTERVAL_MS))
        {
            cluster.idleStrategy().idle();
        }
    }

    private void offer()
    {
        UnsafeBuffer message = new UnsafeBuffer(new byte[8]);
        message.putLong(0, increment(OFFERED));
        insist(() -> cluster.offer(message, 0, 8));
    }

    private void insist(LongSupplier offer)
    {
        for (long result; (result = offer.getAsLong()) == Publication.BACK_PRESSURED || result == Publication.ADMIN_ACTION; )
        {
            cluster.idleStrategy().idle();
        }
    }

    private void note(long value)
    {
        digest(value);
        digest(cluster.time());
        digest(cluster.logPosition());
    }

    private void digest(long value)
    {
        state.putLong(DIGEST, state.getLong(DIGEST) * 31 + value);
    }

    private boolean expect(int count, long number)
    {
        boolean inTurn = number == state.getLong(count) + 1;
        increment(inTurn ? count : FAULTS);
        return inTurn;
    }

    private long increment(int count)
    {
        state.putLong(count, state.getLong(count) + 1);
        return state.getLong(count);
    }

    private void print(String event)
    {
        String sessions = cluster.clientSessions().stream().map(session -> " " + session.id()).collect(Collectors.joining());
        System.out.println("tally " + event + " " + cluster.logPosition() + " " + BitUtil.toHex(state.byteArray()) + sessions);
    }
}
