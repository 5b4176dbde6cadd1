package interop;

import com.netflix.discovery.shared.transport.jersey3.Jersey3TransportClientFactories;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** With Jersey on the class path Spring drops its own transports, but does not declare Jersey's. */
@Configuration
class JerseyTransport {
  @Bean
  Jersey3TransportClientFactories jersey() {
    return Jersey3TransportClientFactories.getInstance();
  }
}
