package interop;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ProxySelector;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Calls a service through a sidecar, with the JDK's own client. */
@RestController
class Proxied {
  private final Map<Integer, HttpClient> clients = new ConcurrentHashMap<>();

  @GetMapping("/via/{port}/{service}")
  ResponseEntity<String> via(@PathVariable int port, @PathVariable String service)
      throws IOException, InterruptedException {
    HttpRequest request = HttpRequest.newBuilder(URI.create("http://" + service + "/")).build();
    HttpResponse<String> reply =
        clients.computeIfAbsent(port, Proxied::client).send(request, HttpResponse.BodyHandlers.ofString());
    return ResponseEntity.status(reply.statusCode()).body(reply.body());
  }

  private static HttpClient client(int port) {
    return HttpClient.newBuilder().proxy(ProxySelector.of(new InetSocketAddress("127.0.0.1", port))).build();
  }
}
