package cluster;

import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.logbuffer.FragmentHandler;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.IdleStrategy;

/** Two streams of the plain client, over "ipc" or "udp", and a thread that returns on one what comes on the other. */
final class BareLink implements Link
{
    private static final int FRAGMENT_LIMIT = 1024;

    private record Stream(ExclusivePublication writer, Image reader)
    {
    }

    private final Stream requests;
    private final Stream replies;
    private final FragmentHandler onReply;

    BareLink(Aeron aeron, String medium, EchoLoad load)
    {
        requests = open(aeron, medium, 1);
        replies = open(aeron, medium, 2);
        onReply = (buffer, at, length, header) -> load.onReply(buffer, at, length);
        new Thread(this::reflect).start();
    }

    private static Stream open(Aeron aeron, String medium, int streamId)
    {
        boolean ipc = medium.equals("ipc");
        Subscription subscription = aeron.addSubscription(ipc ? "aeron:ipc" : Tuning.ANY_PORT, streamId);
        while (!ipc && subscription.resolvedEndpoint() == null)
        {
            Thread.yield();
        }
        String channel = ipc ? "aeron:ipc" : "aeron:udp?endpoint=" + subscription.resolvedEndpoint();
        ExclusivePublication writer = aeron.addExclusivePublication(channel, streamId);
        while (subscription.hasNoImages() || !writer.isConnected())
        {
            aeron.conductorAgentInvoker().invoke();
            Thread.yield();
        }
        return new Stream(writer, subscription.imageAtIndex(0));
    }

    private void reflect()
    {
        IdleStrategy idle = Tuning.newIdleStrategy();
        FragmentHandler echo = (buffer, at, length, header) ->
        {
            while (replies.writer.offer(buffer, at, length) < 0)
            {
                idle.idle();
            }
        };
        while (!isClosed())
        {
            idle.idle(requests.reader.poll(echo, FRAGMENT_LIMIT));
        }
    }

    @Override
    public long offer(DirectBuffer message, int length)
    {
        return requests.writer.offer(message, 0, length);
    }

    @Override
    public int poll()
    {
        return replies.reader.poll(onReply, FRAGMENT_LIMIT);
    }

    @Override
    public boolean isClosed()
    {
        return requests.writer.isClosed();
    }

    @Override
    public void close()
    {
        requests.writer.close();
    }
}
