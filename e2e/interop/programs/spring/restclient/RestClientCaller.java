package interop;

import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Primary;
import org.springframework.web.client.RestClient;

/** Kept apart from the service because Hoxton has no RestClient. */
@Configuration
class RestClientCaller {
  @Bean
  @Primary
  RestClient.Builder plainRestClient() {
    return RestClient.builder();
  }

  @Bean
  @LoadBalanced
  RestClient.Builder balancedRestClient() {
    return RestClient.builder();
  }

  @Bean
  Service.Caller restclient(@LoadBalanced RestClient.Builder builder) {
    RestClient client = builder.build();
    return uri -> client.get().uri(uri).retrieve().body(String.class);
  }
}
