package archive;

import io.aeron.archive.client.ArchiveException;

import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Assertions for the suite. */
final class Checks {
    static void equal(long want, long got, String what) {
        same(want, got, what);
    }

    static void same(Object want, Object got, String what) {
        check(Objects.equals(want, got), what + ": want " + want + ", got " + got);
    }

    static void check(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError(what);
        }
    }

    static void refused(int code, String what, Runnable request) {
        try {
            request.run();
        } catch (ArchiveException e) {
            equal(code, e.errorCode(), what + " (" + e.getMessage() + ")");
            return;
        }
        throw new AssertionError(what + " was not refused");
    }

    /** For refusals whose code differs between releases. */
    static void refused(String what, Runnable request) {
        try {
            request.run();
        } catch (ArchiveException e) {
            return;
        }
        throw new AssertionError(what + " was not refused");
    }

    static void await(String what, BooleanSupplier condition) {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(30);
        while (!condition.getAsBoolean()) {
            check(System.nanoTime() < deadline, "timed out waiting for " + what);
            LockSupport.parkNanos(500_000);
        }
    }
}
