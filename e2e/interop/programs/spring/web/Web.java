package interop;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

/** A web application whose replies depend on how a request seems to have reached it. */
@SpringBootApplication
@RestController
public class Web {
  public static void main(String[] args) {
    SpringApplication.run(Web.class, args);
  }

  @GetMapping("/redirect")
  void redirect(HttpServletRequest request, HttpServletResponse response) throws IOException {
    response.setHeader("X-Secure", String.valueOf(request.isSecure()));
    response.sendRedirect("/login");
  }

  @GetMapping("/chunked")
  void chunked(HttpServletResponse response) throws IOException {
    response.flushBuffer();
    response.getWriter().write("chunks");
  }

  /** Returns another reply whole, with its Transfer-Encoding. */
  @GetMapping("/relay")
  ResponseEntity<String> relay(HttpServletRequest request) {
    String url = "http://" + request.getLocalAddr() + ":" + request.getLocalPort() + "/chunked";
    return RestClient.create().get().uri(url).retrieve().toEntity(String.class);
  }

  @PutMapping("/upload")
  ResponseEntity<String> refuse() {
    return ResponseEntity.status(413).body("too large");
  }
}
