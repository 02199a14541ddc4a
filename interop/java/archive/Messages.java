package archive;

import io.aeron.FragmentAssembler;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.logbuffer.FragmentHandler;
import org.agrona.concurrent.UnsafeBuffer;

import static archive.Checks.*;

/** Writes and checks a numbered sequence of messages. */
final class Messages {
    /** Each message of the default length moves the position by this much. */
    static final int SPAN = 1024;

    final FragmentHandler handler = new FragmentAssembler((buffer, offset, length, header) -> {
        for (int i = 8; i < length; i++) {
            if (buffer.getByte(offset + i) != (byte) (this.next + i)) {
                this.fault = "message " + this.next + " differs at byte " + i;
            }
        }
        if (buffer.getLong(offset) != this.next) {
            this.fault = "want message " + this.next + ", got " + buffer.getLong(offset);
        }
        this.next++;
    });
    long next;
    /** Aeron swallows what a handler throws, so faults are kept for later. */
    private String fault;

    Messages(long first) {
        next = first;
    }

    void write(Publication to, int count) {
        for (int i = 0; i < count; i++) {
            writeOne(to, SPAN - 32);
        }
    }

    void writeOne(Publication to, int length) {
        UnsafeBuffer message = new UnsafeBuffer(new byte[length]);
        message.putLong(0, next);
        for (int i = 8; i < length; i++) {
            message.putByte(i, (byte) (next + i));
        }
        await("room for message " + next, () -> to.offer(message) > 0);
        next++;
    }

    void readUntil(Subscription from, long end) {
        await("message " + (end - 1), () -> {
            from.poll(handler, 256);
            return intact().next >= end;
        });
        equal(end, next, "messages read");
    }

    /** Reads until the image ends, which must be just before message {@code end}. */
    void readAll(Subscription from, long end) {
        readUntil(from, end);
        await("the end of the replay", () -> {
            from.poll(handler, 256);
            return from.images().stream().allMatch(image -> image.isEndOfStream() || image.isClosed());
        });
        equal(end, intact().next, "messages read");
    }

    Messages intact() {
        check(fault == null, fault);
        return this;
    }
}
