import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Calls xds:///TARGET for each HTTP request to /TARGET. Argument: the port to listen on. */
public final class Caller {
  private static final Metadata.Key<String> TRACK = Metadata.Key.of("x-track", Metadata.ASCII_STRING_MARSHALLER);
  private static final MethodDescriptor<String, String> NAME =
      MethodDescriptor.newBuilder(new Text(), new Text())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("rollcall.test.Backend/Name")
          .build();
  private static final Map<String, Channel> channels = new ConcurrentHashMap<>();

  private Caller() {}

  public static void main(String[] args) throws IOException {
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/", Caller::handle);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
  }

  private static void handle(HttpExchange exchange) throws IOException {
    try (exchange) {
      try {
        String name = call("xds://" + exchange.getRequestURI().getPath(), exchange.getRequestHeaders().getFirst(TRACK.name()));
        exchange.getResponseHeaders().set("X-Backend", name);
        exchange.sendResponseHeaders(200, -1);
      } catch (StatusRuntimeException failure) {
        exchange.sendResponseHeaders(502, 0);
        exchange.getResponseBody().write(failure.getMessage().getBytes(UTF_8));
      }
    }
  }

  private static String call(String target, String track) {
    Channel channel = channels.computeIfAbsent(target, key -> Grpc.newChannelBuilder(key, InsecureChannelCredentials.create()).build());
    Metadata headers = new Metadata();
    headers.put(TRACK, track);
    return ClientCalls.blockingUnaryCall(
        ClientInterceptors.intercept(channel, MetadataUtils.newAttachHeadersInterceptor(headers)),
        NAME,
        CallOptions.DEFAULT.withDeadlineAfter(12, TimeUnit.SECONDS),
        "");
  }

  private static final class Text implements MethodDescriptor.Marshaller<String> {
    @Override
    public InputStream stream(String value) {
      return new ByteArrayInputStream(value.getBytes(UTF_8));
    }

    @Override
    public String parse(InputStream stream) {
      try {
        return new String(stream.readAllBytes(), UTF_8);
      } catch (IOException failure) {
        throw new UncheckedIOException(failure);
      }
    }
  }
}
