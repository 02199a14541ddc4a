package codec;

import org.agrona.MutableDirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HexFormat;
import java.util.List;

/**
 * Encodes message bodies with the jar's own encoders. Each line of the given file is a message's class name
 * without "Encoder", then its fields as name=value. A group is name=[count, then "{ fields }" for each entry, then "]".
 * Prints the template, schema, block length and body of each.
 */
public final class Encode
{
    public static void main(String[] args) throws Exception
    {
        for (String line : Files.readAllLines(Path.of(args[0])))
        {
            Deque<String> words = new ArrayDeque<>(List.of(line.split(" ")));
            String name = words.pop();
            MutableDirectBuffer buffer = new UnsafeBuffer(new byte[4096]);
            Object encoder = Class.forName(name + "Encoder").getConstructor().newInstance();
            find(encoder, "wrap", 2).invoke(encoder, buffer, 0);
            setFields(encoder, words);
            System.out.printf("%s %d %d %d %s.%n", name, get(encoder, "sbeTemplateId"), get(encoder, "sbeSchemaId"), get(encoder, "sbeBlockLength"),
                HexFormat.of().formatHex(buffer.byteArray(), 0, get(encoder, "encodedLength")));
        }
    }

    private static void setFields(Object encoder, Deque<String> words) throws Exception
    {
        for (String word; (word = words.poll()) != null && !word.equals("}"); )
        {
            String name = word.split("=")[0];
            String value = word.split("=")[1];
            if (value.startsWith("["))
            {
                Object group = find(encoder, name + "Count", 1).invoke(encoder, Integer.parseInt(value.substring(1)));
                while (words.pop().equals("{"))
                {
                    setFields(find(group, "next", 0).invoke(group), words);
                }
            }
            else if (value.startsWith("'"))
            {
                byte[] data = value.substring(1).getBytes();
                encoder.getClass().getMethod(find(encoder, "put" + name, 3).getName(), byte[].class, int.class, int.class)
                    .invoke(encoder, data, 0, data.length);
            }
            else
            {
                Method setter = find(encoder, name, 1);
                setter.invoke(encoder, convert(Long.parseLong(value), setter.getParameterTypes()[0]));
            }
        }
    }

    private static Object convert(long value, Class<?> type) throws Exception
    {
        return switch (type.getName())
        {
            case "long" -> (Object)value;
            case "int" -> (Object)(int)value;
            case "short" -> (Object)(short)value;
            case "byte" -> (Object)(byte)value;
            default -> type.getMethod("get", int.class).invoke(null, (int)value);
        };
    }

    private static int get(Object encoder, String name) throws Exception
    {
        return (int)find(encoder, name, 0).invoke(encoder);
    }

    private static Method find(Object encoder, String name, int parameters)
    {
        return Arrays.stream(encoder.getClass().getMethods())
            .filter(m -> m.getName().equalsIgnoreCase(name) && m.getParameterCount() == parameters)
            .findFirst().orElseThrow(() -> new IllegalArgumentException(encoder.getClass() + " has no " + name));
    }
}
