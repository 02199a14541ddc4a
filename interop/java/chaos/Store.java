package chaos;

import io.aeron.ExclusivePublication;
import io.aeron.FragmentAssembler;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;

import static java.nio.charset.StandardCharsets.US_ASCII;

/**
 * The twin of examples/kv for what the chaos run asks: no expiry, fewer clients than the store remembers,
 * and text that JSON does not escape. Its replies and snapshots are the same bytes.
 */
public final class Store implements ClusteredService
{
    private record Reply(long client, long number, String value, String error)
    {
        String json()
        {
            return "{\"Client\":" + client + ",\"Number\":" + number + ",\"Value\":\"" + value + "\",\"Error\":\"" + error + "\"}";
        }
    }

    private record Caller(long used, Reply last)
    {
    }

    private final Map<String, String> entries = new TreeMap<>();
    private final Map<Long, Caller> callers = new HashMap<>();
    private Cluster cluster;
    private long serial;

    @Override
    public void onStart(Cluster cluster, Image snapshot)
    {
        this.cluster = cluster;
        if (snapshot == null)
        {
            return;
        }
        StringBuilder text = new StringBuilder();
        FragmentAssembler join = new FragmentAssembler((data, at, length, header) -> text.append(data.getStringWithoutLengthAscii(at, length)));
        while (!snapshot.isEndOfStream())
        {
            cluster.idleStrategy().idle(snapshot.poll(join, 16));
        }
        String[] lines = text.toString().split("\n");
        serial = Long.parseLong(lines[0]);
        for (String caller : lines[1].split("(?=\\{\"Used\")"))
        {
            if (caller.startsWith("{"))
            {
                Reply last = new Reply(number(caller, "Client"), number(caller, "Number"), text(caller, "Value"), text(caller, "Error"));
                callers.put(last.client, new Caller(number(caller, "Used"), last));
            }
        }
        for (int i = 2; i < lines.length; i++)
        {
            entries.put(text(lines[i], "Key"), text(lines[i], "Value"));
        }
    }

    @Override
    public void onSessionMessage(ClientSession from, long timestamp, DirectBuffer data, int at, int length, Header header)
    {
        UnsafeBuffer reply = new UnsafeBuffer(answer(data.getStringWithoutLengthAscii(at, length)).json().getBytes(US_ASCII));
        insist(() -> from.offer(reply, 0, reply.capacity()));
    }

    private Reply answer(String request)
    {
        serial++;
        if (text(request, "Verb").equals("hello"))
        {
            return remember(new Reply(serial, 0, "", ""));
        }
        long client = number(request, "Client"), number = number(request, "Number");
        Caller known = callers.get(client);
        if (known == null || number < Math.max(known.last.number, 1))
        {
            return new Reply(client, number, "", known == null ? "unknown client" : "stale request");
        }
        if (number == known.last.number)
        {
            return known.last;
        }
        String previous = entries.getOrDefault(text(request, "Key"), "");
        return remember(new Reply(client, number, previous, execute(request)));
    }

    private Reply remember(Reply reply)
    {
        callers.put(reply.client, new Caller(serial, reply));
        return reply;
    }

    /** Returns the error, which is empty on success. */
    private String execute(String request)
    {
        String verb = text(request, "Verb"), key = text(request, "Key"), held = entries.get(key);
        if (held != null && verb.equals("add"))
        {
            return "already exists";
        }
        if (held == null && !verb.equals("add") && !verb.equals("set"))
        {
            return "not found";
        }
        if (verb.equals("cas") && !held.equals(text(request, "Old")))
        {
            return "the value differs";
        }
        if (verb.equals("del"))
        {
            entries.remove(key);
        }
        else if (!verb.equals("get"))
        {
            entries.put(key, text(request, "Value"));
        }
        return "";
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot)
    {
        StringBuilder text = new StringBuilder(serial + "\n").append(callers.isEmpty() ? "null\n" : callers.values().stream()
            .sorted(Comparator.comparingLong(Caller::used))
            .map(caller -> "{\"Used\":" + caller.used + ",\"Last\":" + caller.last.json() + "}")
            .collect(Collectors.joining(",", "[", "]\n")));
        entries.forEach((key, value) -> text.append("{\"Key\":\"" + key + "\",\"Value\":\"" + value + "\"}\n"));
        UnsafeBuffer bytes = new UnsafeBuffer(text.toString().getBytes(US_ASCII));
        for (int at = 0; at < bytes.capacity(); at += snapshot.maxMessageLength())
        {
            int from = at, length = Math.min(snapshot.maxMessageLength(), bytes.capacity() - at);
            insist(() -> snapshot.offer(bytes, from, length));
        }
    }

    @Override
    public void onRoleChange(Cluster.Role role)
    {
        System.out.println(java.time.LocalTime.now() + " " + role + " at " + cluster.logPosition());
    }

    @Override
    public void onTimerEvent(long id, long timestamp)
    {
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp)
    {
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason)
    {
    }

    @Override
    public void onTerminate(Cluster cluster)
    {
    }

    private void insist(LongSupplier offer)
    {
        for (long result; (result = offer.getAsLong()) == Publication.BACK_PRESSURED || result == Publication.ADMIN_ACTION; )
        {
            cluster.idleStrategy().idle();
        }
    }

    private static String text(String json, String field)
    {
        return between(json, "\"" + field + "\":\"", '"');
    }

    private static long number(String json, String field)
    {
        return Long.parseLong(between(json, "\"" + field + "\":", ','));
    }

    private static String between(String text, String start, char end)
    {
        int from = text.indexOf(start) + start.length();
        return text.substring(from, text.indexOf(end, from));
    }
}
