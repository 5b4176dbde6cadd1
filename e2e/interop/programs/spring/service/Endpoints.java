package interop;

import com.netflix.discovery.shared.transport.jersey.TransportClientFactories;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.springframework.cloud.client.ServiceInstance;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.cloud.client.loadbalancer.LoadBalancerClient;
import org.springframework.context.ApplicationContext;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** What tests ask of the service. */
@RestController
class Endpoints {
  private final ApplicationContext context;
  private final DiscoveryClient discovery;

  Endpoints(ApplicationContext context, DiscoveryClient discovery) {
    this.context = context;
    this.discovery = discovery;
  }

  @GetMapping({"/", "/whoami"})
  String whoami() {
    return context.getEnvironment().resolvePlaceholders("${spring.application.name}:${server.port}");
  }

  @GetMapping("/services/{service}")
  List<Map<String, Object>> instances(@PathVariable String service) {
    return discovery.getInstances(service).stream().map(Endpoints::describe).collect(Collectors.toList());
  }

  @GetMapping("/call/{caller}/{service}")
  ResponseEntity<String> call(
      @PathVariable String caller,
      @PathVariable String service,
      @RequestParam(defaultValue = "/") String path) {
    try {
      URI uri = URI.create("http://" + service + path);
      return ResponseEntity.ok(context.getBean(caller, Service.Caller.class).get(uri));
    } catch (RuntimeException e) {
      return ResponseEntity.status(HttpStatus.BAD_GATEWAY).body(e.toString());
    }
  }

  /** The class that makes the Eureka client's connections. */
  @GetMapping("/transport")
  String transport() {
    return context.getBean(TransportClientFactories.class).getClass().getSimpleName();
  }

  @GetMapping("/balancer")
  String balancer() {
    return context.getBean(LoadBalancerClient.class).getClass().getSimpleName();
  }

  private static Map<String, Object> describe(ServiceInstance instance) {
    return Map.of(
        "id", instance.getInstanceId(),
        "host", instance.getHost(),
        "port", instance.getPort(),
        "metadata", instance.getMetadata());
  }
}
