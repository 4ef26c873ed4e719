package registry;

import io.apicurio.common.apps.config.DynamicConfigPropertyList;
import java.util.List;
import javax.enterprise.inject.Produces;
import javax.inject.Singleton;

/** The registry needs a list of the settings that can change while it runs. The tests change none. */
public class NoDynamicSettings {
    @Produces
    @Singleton
    DynamicConfigPropertyList settings() {
        return new DynamicConfigPropertyList(List.of());
    }
}
