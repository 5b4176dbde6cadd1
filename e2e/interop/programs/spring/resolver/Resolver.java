package interop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.MalformedURLException;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.WebApplicationType;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * Starts an empty application on each folder that it is given, and saves what Spring resolves there.
 * A folder holds config files, "args" and "keys", and gets "resolved": a key=value line for each key
 * that has a value, or else "refused" with the reason.
 */
public class Resolver {
  /** Puts one folder at a time on the class path. One loader for all keeps Spring's caches warm. */
  private static final class FolderLoader extends ClassLoader {
    private Path folder;

    @Override
    protected URL findResource(String name) {
      Path file = folder.resolve(name);
      try {
        return Files.isRegularFile(file) ? file.toUri().toURL() : null;
      } catch (MalformedURLException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  public static void main(String[] folders) throws IOException {
    System.setProperty("org.springframework.boot.logging.LoggingSystem", "none");
    System.setProperty("spring.main.banner-mode", "off");
    System.setProperty("spring.main.log-startup-info", "false");
    FolderLoader loader = new FolderLoader();
    Thread.currentThread().setContextClassLoader(loader);
    for (String folder : folders) {
      loader.folder = Path.of(folder);
      resolve(loader.folder);
    }
  }

  private static void resolve(Path folder) throws IOException {
    SpringApplication application = new SpringApplication(Resolver.class);
    application.setWebApplicationType(WebApplicationType.NONE);
    application.setRegisterShutdownHook(false);
    String[] args = Files.readAllLines(folder.resolve("args")).toArray(new String[0]);
    try (ConfigurableApplicationContext context = application.run(args)) {
      List<String> lines = new ArrayList<>();
      for (String key : Files.readAllLines(folder.resolve("keys"))) {
        String value = context.getEnvironment().getProperty(key);
        if (value != null) {
          lines.add(key + "=" + value);
        }
      }
      Files.write(folder.resolve("resolved"), lines);
      List<String> sources = new ArrayList<>();
      sources.add("profiles " + String.join(",", context.getEnvironment().getActiveProfiles()));
      context.getEnvironment().getPropertySources().forEach(source -> sources.add(source.getName()));
      Files.write(folder.resolve("sources"), sources);
    } catch (RuntimeException e) {
      Files.writeString(folder.resolve("refused"), e.toString());
    }
  }
}
