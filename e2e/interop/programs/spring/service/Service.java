package interop;

import java.net.URI;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.cloud.openfeign.EnableFeignClients;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.client.RestTemplate;
import org.springframework.web.reactive.function.client.WebClient;

/** An ordinary service. It compiles against every release from Hoxton on. */
@SpringBootApplication
@EnableFeignClients
@SuppressWarnings("removal") // RestTemplate is on its way out, but fleets still call with it
public class Service {
  public static void main(String[] args) {
    SpringApplication.run(Service.class, args);
  }

  /** One way to call a service by name. The bean's name selects it. */
  interface Caller {
    String get(URI uri);
  }

  /** The load balancer takes the service's name from the URI, not from the annotation. */
  @FeignClient("any")
  interface AnyService {
    @GetMapping
    String get(URI uri);
  }

  @Bean
  Caller feign(AnyService client) {
    return client::get;
  }

  @Bean
  @LoadBalanced
  RestTemplate balancedTemplate() {
    return new RestTemplate();
  }

  @Bean
  Caller resttemplate(@LoadBalanced RestTemplate template) {
    return uri -> template.getForObject(uri, String.class);
  }

  /** The Eureka client takes the primary builder, which must not be a load-balanced one. */
  @Bean
  @Primary
  WebClient.Builder plainWebClient() {
    return WebClient.builder();
  }

  @Bean
  @LoadBalanced
  WebClient.Builder balancedWebClient() {
    return WebClient.builder();
  }

  @Bean
  Caller webclient(@LoadBalanced WebClient.Builder builder) {
    WebClient client = builder.build();
    return uri -> client.get().uri(uri).retrieve().bodyToMono(String.class).block();
  }
}
