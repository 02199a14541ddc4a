package cluster;

import io.aeron.cluster.service.ClientSession;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;

/** An echo that allocates 4 KiB of linked objects for each message, and keeps the latest 64 MiB. */
final class GarbageService extends EchoService
{
    private record Node(Node next, byte[] data)
    {
    }

    private final Node[] live = new Node[16384];
    private int oldest;

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        Node list = null;
        for (int i = 0; i < 16; i++)
        {
            list = new Node(list, new byte[224]);
        }
        live[oldest] = list;
        oldest = (oldest + 1) % live.length;
        super.onSessionMessage(from, timestamp, data, at, length, header);
    }
}
