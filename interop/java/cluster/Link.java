package cluster;

import org.agrona.DirectBuffer;

/** Carries the messages of an {@link EchoLoad} to an echo, and gives it the replies in order. */
interface Link
{
    /** Returns what a publication's offer does. */
    long offer(DirectBuffer message, int length);

    int poll();

    boolean isClosed();

    void close();
}
