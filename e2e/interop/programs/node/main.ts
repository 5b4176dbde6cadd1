// A service that uses eureka-js-client. Arguments: registry URL, name, port, and
// "delta" to follow deltas.
import { createServer } from "node:http";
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
    dataCenterInfo: { name: "MyOwn" },
  },
  eureka: {
    serviceUrls: { default: [`${registry}/apps/`] },
    heartbeatInterval: 1000,
    registryFetchInterval: 1000,
  },
});

function instances(service: string): object[] {
  return client.getInstancesByVipAddress(service).map((instance) => ({
    id: instance.instanceId,
    host: instance.hostName,
    port: typeof instance.port === "object" && "$" in instance.port ? instance.port.$ : undefined,
    metadata: instance.metadata,
  }));
}

function exitOnError(error?: Error): void {
  if (error) throw error;
}

const server = createServer((request, response) => {
  const service = request.url?.split("/services/")[1];
  response.end(service ? JSON.stringify(instances(service)) : `${name}:${port}`);
});

server.listen(port, "127.0.0.1", () => client.start(exitOnError));
process.on("SIGTERM", () => {
  server.close();
  client.stop(exitOnError);
});
