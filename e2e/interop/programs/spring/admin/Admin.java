package interop;

import de.codecentric.boot.admin.server.config.EnableAdminServer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Spring Boot Admin, which finds what it monitors through Eureka. */
@SpringBootApplication
@EnableAdminServer
public class Admin {
  public static void main(String[] args) {
    SpringApplication.run(Admin.class, args);
  }
}
