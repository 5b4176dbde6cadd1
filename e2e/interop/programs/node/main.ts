// A service that uses eureka-js-client. Arguments: registry URL, name, port, and
// "delta" to follow deltas.
import { createServer, get, type ServerResponse } from "node:http";
import { Eureka } from "eureka-js-client";

const [registry, name, portText, mode] = process.argv.slice(2);
const port = Number(portText);

const client = new Eureka({
  shouldUseDelta: mode === "delta",
  instance: {
    app: name,
    instanceId: `${name}:${port}`,
    vipAddress: name,
    hostName: "127.0.0.1",
    ipAddr: "127.0.0.1",
    port: { $: port, "@enabled": true },
    dataCenterInfo: { "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", name: "MyOwn" },
  },
  eureka: {
    serviceUrls: { default: [`${registry}/apps/`] },
    heartbeatInterval: 1000,
    registryFetchInterval: 1000,
  },
});

function instances(service: string): object[] {
  // In delta mode the client keeps an instance that has stopped being UP.
  const up = client.getInstancesByVipAddress(service).filter((instance) => instance.status === "UP");
  return up.map((instance) => ({
    id: instance.instanceId,
    host: instance.hostName,
    port: typeof instance.port === "object" && "$" in instance.port ? instance.port.$ : undefined,
    metadata: instance.metadata,
  }));
}

function call(proxyPort: string, service: string, response: ServerResponse): void {
  const options = { host: "127.0.0.1", port: proxyPort, path: `http://${service}/`, headers: { host: service } };
  get(options, (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502))).on("error", (error) =>
    response.destroy(error),
  );
}

function exitOnError(error?: Error): void {
  if (error) throw error;
}

const server = createServer((request, response) => {
  const [, route, ...args] = (request.url ?? "/").split("/");
  if (route === "via") call(args[0], args[1], response);
  else response.end(route === "services" ? JSON.stringify(instances(args[0])) : `${name}:${port}`);
});

server.listen(port, "127.0.0.1", () => client.start(exitOnError));
process.on("SIGTERM", () => {
  server.close();
  client.stop(exitOnError);
});
