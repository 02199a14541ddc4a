package backup;

import io.aeron.security.Authenticator;
import io.aeron.security.AuthenticatorSupplier;

/** Lets aeron.cluster.authenticator.supplier name the two-step authenticator of the cluster tests. */
public final class Challenger implements AuthenticatorSupplier
{
    @Override
    public Authenticator get()
    {
        try
        {
            var constructor = Class.forName("cluster.TwoStepAuthenticator").getDeclaredConstructor();
            constructor.setAccessible(true);
            return (Authenticator)constructor.newInstance();
        }
        catch (ReflectiveOperationException error)
        {
            throw new IllegalStateException(error);
        }
    }
}
